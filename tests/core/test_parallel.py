import pytest

from samefold.parallel import stream_map


@pytest.mark.parametrize("threads", [1, 4])
def test_results_keep_their_order(threads):
    assert stream_map(abs, (-n for n in range(500)), threads) == list(range(500))


@pytest.mark.parametrize("at", [0, 7, 499])
def test_an_error_in_the_stream_or_the_work_is_raised(at):
    with pytest.raises(ZeroDivisionError):
        stream_map(abs, (1 / (n - at) for n in range(500)), 4)
    with pytest.raises(ZeroDivisionError):
        stream_map(lambda n: 1 / (n - at), range(500), 4)

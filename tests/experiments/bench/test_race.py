from samefold.experiments.bench.race import Race, close


def test_a_race_notices_another_answer():
    lines = [
        Race("sum", "x", "peer", lambda: 1.0, lambda v=value: v, close(1e-9)).run()
        for value in (1.0, 1.1)
    ]
    assert [line["check"].startswith("DIFFERS") for line in lines] == [False, True]

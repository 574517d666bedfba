import itertools

from skindeep.core.messages import progress


def test_a_log_that_is_no_terminal_gets_whole_lines_now_and_then(capsys):
    with progress("Quick", 5) as bar:
        bar.update(5)
    with progress("Hidden", 5, hidden=True) as bar:
        bar.update(5)
    with progress("Slow", 100) as bar:
        bar._time = itertools.count(bar.start_t).__next__  # a second for each look at the clock
        for _ in range(100):
            bar.update()
    log = capsys.readouterr().err
    assert "\r" not in log and "Quick" not in log
    assert 2 <= len(log.splitlines()) <= 6 and log.splitlines()[-1].startswith("Slow: 100% 100/100")

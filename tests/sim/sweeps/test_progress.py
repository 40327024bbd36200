from whofriends.sim.sweeps.progress import SweepProgress


def count_two_runs(is_enabled):
    progress = SweepProgress(is_enabled)
    progress.print_notice("Resuming")
    with progress.show_bar(cached_count=50, total_count=1200) as count_run:
        count_run(False)
        count_run(True)


def test_bar_counts_cached_finished_and_failed_runs(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    count_two_runs(True)
    assert "52 of 1,200 runs, 1 failed" in capsys.readouterr().err


def test_pipe_gets_notices_and_no_bar(capsys):
    count_two_runs(None)
    assert capsys.readouterr().err == "Resuming\n"


def test_disabled_progress_prints_nothing(capsys):
    count_two_runs(False)
    assert capsys.readouterr() == ("", "")

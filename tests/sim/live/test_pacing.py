import pytest

from whofriends.sim.live.pacing import RealTimePacer


class FakeTime:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, duration_s):
        self.now += duration_s


@pytest.fixture
def fake_time(monkeypatch):
    monkeypatch.setattr("whofriends.sim.live.pacing.time", fake_time := FakeTime())
    return fake_time


def test_idle_time_does_not_offset_later_lag(fake_time):
    pacer = RealTimePacer(None)
    for deadline_ms, real_duration_s in [(1000, 0.25), (2000, 1.5), (3000, 1.25), (4000, 0.5)]:
        pacer.add_phase_deadline(deadline_ms)
        fake_time.sleep(real_duration_s)
        pacer.advance_to(deadline_ms)
    assert (pacer.max_lag_ms, pacer.stretched_phase_count, pacer.elapsed_s) == (750, 2, 3.5)


def test_pace_limits_simulated_time_and_its_sleep_stretches_no_phase(fake_time):
    pacer = RealTimePacer(0.5)
    for deadline_ms in (1000, 2000):
        pacer.add_phase_deadline(deadline_ms)
        pacer.advance_to(deadline_ms)
    assert (fake_time.now, pacer.stretched_phase_count) == (4, 0)

"""A long job pauses while new jobs start, but still finishes under continuous load."""

import pytest

from limewood.app.kit import throttle


class FakeClock:
    """A clock that advances only in `sleep`. While `is_busy` is true, a new job starts after each sleep."""

    now = 100.0
    is_busy = False

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        if self.is_busy:
            throttle.JobThrottle()


@pytest.fixture
def fake_clock(monkeypatch):
    monkeypatch.setattr(throttle, "time", clock := FakeClock())
    monkeypatch.setattr(throttle.JobThrottle, "_last_job_start_time", 0.0)
    return clock


def measure_pause_seconds(clock, job_throttle, is_cancelled=False):
    start = clock.now
    job_throttle.pause_if_due(lambda: is_cancelled)
    return clock.now - start


@pytest.mark.parametrize(
    ("age", "new_jobs", "is_cancelled", "expected_seconds"),
    [
        (5, "none", False, 0),
        (5, "one", False, 0.3),
        (5, "continuous", False, 3),
        (5, "continuous", True, 0),
        (1, "continuous", False, 0),
    ],
)
def test_throttle_pauses_old_job_while_new_jobs_start(fake_clock, age, new_jobs, is_cancelled, expected_seconds):
    job_throttle = throttle.JobThrottle()
    fake_clock.now += age
    fake_clock.is_busy = new_jobs == "continuous"
    if new_jobs != "none":
        throttle.JobThrottle()
    assert measure_pause_seconds(fake_clock, job_throttle, is_cancelled) == pytest.approx(expected_seconds, abs=0.06)


def test_throttle_resumes_job_under_continuous_load(fake_clock):
    job_throttle = throttle.JobThrottle()
    fake_clock.is_busy = True
    fake_clock.sleep(5)
    assert measure_pause_seconds(fake_clock, job_throttle) > 0
    assert measure_pause_seconds(fake_clock, job_throttle) == 0

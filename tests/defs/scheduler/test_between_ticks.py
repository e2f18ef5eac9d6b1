from threading import Semaphore

import pytest

from fsc_orchestration.defs.scheduler.between_ticks import BetweenTicks


def test_it_works_only_after_a_tick_that_succeeded_and_its_error_fails_the_next():
    calls, errors = Semaphore(0), []

    def step():
        calls.release()
        if errors:
            raise errors.pop()

    def is_called():
        work.wake()
        return calls.acquire(timeout=0.3)

    work = BetweenTicks("test", step)
    assert not is_called()

    errors.append(ValueError("in the thread"))
    with work.tick():
        pass
    assert calls.acquire(timeout=30)
    work.wake()
    assert calls.acquire(timeout=30)

    with pytest.raises(ValueError, match="in the thread"), work.tick():
        pass
    assert not is_called()

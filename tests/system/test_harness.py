"""The oracle and the process checks must be able to fail, or the other tests prove nothing."""

import pytest

from programs import run
from support import wait_until
from writer import MODES, Writer


@pytest.mark.parametrize("target", ["table", "cache"])
def test_the_oracle_sees_damage(app, target):
    app.fill()
    app.assert_right()
    app.damage(missing=3, extra=4, table=target == "table", cache=target == "cache")
    with pytest.raises(AssertionError, match=f"{target}: 3 missing .* 4 extra"):
        app.assert_right()


@pytest.mark.parametrize("mode", MODES)
def test_the_writer_alone_leaves_no_drift(app, mode):
    app.fill(users=20, follows=8)
    with Writer(app, range(1, 21), mode) as writer:
        wait_until(lambda: writer.changes > 200 or writer.errors)
    assert writer.errors == []
    app.assert_right()


def test_a_sanitizer_report_fails_the_test():
    with pytest.raises(AssertionError, match="LeakSanitizer"):
        run(["sh", "-c", "echo '==1==ERROR: LeakSanitizer: detected memory leaks' >&2"])

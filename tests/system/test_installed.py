"""What scripts/test-package asks of each installed copy."""

from application import counts


def test_both_programs_work_outside_the_checkout(app):
    app.fill(users=50)
    app.damage(missing=3, extra=2)
    assert counts(app.run("repair", "--json", cwd="/").expect(0).json, "friend") == (3, 2, 5, 0)
    app.assert_right()
    app.damage(missing=1, extra=1, seed=2)
    app.serve(cwd="/").ctl("run", "--wait", cwd="/").expect(0)
    app.assert_right()

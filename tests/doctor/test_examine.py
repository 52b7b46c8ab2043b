from hangdoc.doctor import examine
from hangdoc.doctor.checks import access


def test_a_check_that_fails_does_not_stop_the_others(monkeypatch):
    monkeypatch.setattr(access, "check", lambda: 1 / 0)
    findings = {finding.subject: finding for finding in examine()}
    assert findings["access"].state == "broken"
    assert findings["back end host"].state == "ok"

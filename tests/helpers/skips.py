"""What a run of the tests says at its end about those that it skipped."""

from collections import Counter

NOT_INSTALLED = " is not installed"


def summary(reports):
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports)
    missing = {why: count for why, count in reasons.most_common() if why.endswith(NOT_INSTALLED)}
    if missing:
        names = ", ".join(f"{why.removesuffix(NOT_INSTALLED)} ({count})" for why, count in missing.items())
        yield f"{sum(missing.values())} need what is not installed: {names}."
        yield "  To get it: `source .ci/tools && tests/run`, in bash. That needs Debian or Ubuntu, npm and micromamba."
    yield from (f"{count}: {why}" for why, count in reasons.most_common() if why not in missing)

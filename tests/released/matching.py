"""Today's answers against the recorded ones. Fields may be added, and numbers may be near."""

import math

#: Scores are recorded with four decimals, and processors round differently.
TOLERANCE = 0.005


def assert_matches(found, expected, tolerance=TOLERANCE):
    wrong = list(differences(found, expected, tolerance))
    assert not wrong, "\n".join([f"{len(wrong)} differences", *wrong[:20]])


def differences(found, expected, tolerance=TOLERANCE, place=""):
    match expected, found:
        case dict(), dict():
            for key, value in expected.items():
                if key in found:
                    yield from differences(found[key], value, tolerance, f"{place}[{key!r}]")
                else:
                    yield f"{place}[{key!r}] is gone"
        case list(), list() if len(found) == len(expected):
            for index, pair in enumerate(zip(found, expected, strict=True)):
                yield from differences(*pair, tolerance, f"{place}[{index}]")
        case float(), float() | int() if math.isclose(found, expected, abs_tol=tolerance):
            pass
        case float(), float() if math.isnan(found) and math.isnan(expected):
            pass
        case _ if found != expected or isinstance(found, bool) != isinstance(expected, bool):
            yield f"{place} is {found!r:.300}, and was {expected!r:.300}"

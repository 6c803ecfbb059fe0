"""The one matcher of version ranges, for recipes, known faults and the doctor's rules."""

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


def within(version: Version | str, versions: str) -> bool:
    """Whether a version lies in a range. An empty range holds every version, and none holds a non-version.

    Only the number is compared, so 0.23.0rc1 and a build from its branch are within `>=0.23`. A range that
    itself names a pre-release or a development release, such as `==0.18.0rc1`, is compared exactly.
    """
    if (parsed := parse_version(str(version))) is None:
        return False
    clauses = SpecifierSet(versions)
    named = (parse_version(clause.version) for clause in clauses)
    exact = any(edge is not None and edge.is_prerelease for edge in named)
    return clauses.contains(parsed.public if exact else parsed.base_version, prereleases=True)


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None

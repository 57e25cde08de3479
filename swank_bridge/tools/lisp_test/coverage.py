"""Coverage, in words."""

from collections.abc import Sequence
from pathlib import Path

from swank_bridge.protocol.records import FileCoverage, Gap
from swank_bridge.toolkit.reply import plural, shorten


def coverage_text(files: Sequence[FileCoverage], project: Path | None) -> str:
    forms, ran = sum(one.forms for one in files), sum(one.ran for one in files)
    if not forms:
        return "Coverage: the project has no forms to measure, outside its tests."
    lines = [f"Coverage: {ran:,} of {plural(forms, 'form')} ran ({100 * ran // forms}%)."]
    for one in files:
        path = Path(one.file)
        name = path.relative_to(project) if project and path.is_relative_to(project) else path
        if one.gaps or one.ran < one.forms:
            lines.append(f"Not run in {name}, of which {one.ran:,} of {one.forms:,} did:")
            lines += [f"  {name}:{gap.line} {_gap_text(gap)}" for gap in one.gaps]
    return "\n".join(lines)


def _gap_text(gap: Gap) -> str:
    return shorten(gap.source, 60) + (f" ; {gap.why.replace('-', ' ')}" if gap.why else "")

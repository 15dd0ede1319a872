"""`info` and `detect` at the terminal. Their Python twins return what these print."""

import sys
from collections import Counter
from json import dumps
from typing import Any

from ..branch.encoder import OWN
from ..core.terminal import printable
from .describing import Info, info
from .detecting import Detection, detect, shown_score


def print_detections(**arguments: Any) -> int:
    """Returns how many files were skipped."""
    lowest, counts = shown_score(arguments['score_thr']), Counter[bool]()
    saved = [arguments[key] for key in ('out', 'json_file') if arguments[key]]

    def show(found: Detection) -> None:
        counts[shown := found['score'] >= lowest] += 1
        if shown and not saved:
            image = found['image'] + (f'#{found["frame"]}' if 'frame' in found else '')
            names = (printable(text).replace('\n', '\\n') for text in (image, found['label']))
            print(*names, f'{found["score"]:.3f}', *(f'{c:.0f}' for c in found['bbox']), sep='\t')

    skipped = len(detect(**arguments, each=show).skipped)
    summary = f'{counts[True]} boxes from a score of {lowest}, and {counts[False]} below.'
    if saved:
        print(f'{summary} Saved {" and ".join(saved)}.')
    else:
        print(summary, file=sys.stderr)
    if skipped:
        print(f'{skipped} file(s) were skipped.', file=sys.stderr)
    return skipped


def print_info(json: bool, **arguments: Any) -> None:
    described = info(**arguments)
    print(dumps(described, indent=1) if json else printable(_info_text(described)))


def _info_text(described: Info) -> str:
    base, sizes = described['base'], described['bytes']
    lines = [f'{described["checkpoint"]}: {len(described["classes"])} classes']
    lines += [f'Base: {base["detector"]} on {base["backbone"]}', f'  {", ".join(base["classes"])}']
    for step in described['steps']:
        lines += [f'{step["name"]}: {_kind(step)}', f'  {", ".join(step["classes"])}']
        if step['date']:
            boxes = '' if step['boxes'] is None else f'{step["boxes"]} boxes in '
            lines.append(f'  {step["date"]}, from {boxes}{step["images"]} images')
    lines.append('Size' + (f': {sizes["file"] / 1e6:.1f} MB' if sizes['file'] else ''))
    lines += [f'  {part}: {size / 1e6:.1f} MB' for part, size in sizes['parts'].items()]
    return '\n'.join(lines)


def _kind(step: Info) -> str:
    if not (look := step['settings'].get('look')):
        return 'added by version 0.1 or 0.2' if step['kind'] == 'format2' else 'retrained for'
    work = 'a trained head' if step['settings'].get('head') else 'templates'
    work = 'lowers false alarms' if step['kind'] == 'review' else work
    if look['encoder'] == OWN:
        return f"{work}, on the base's own maps"
    tiles = f', in tiles of {" and ".join(map(str, look["tiles"]))}' if look['tiles'] else ''
    return f'{work}, on {look["encoder"]} at {look["size"]} pixels{tiles}'

import argparse
import json
import shlex

from benchmarks import copies, data, edit, latency, output, source, start
from benchmarks.rivals import Call, Rival
from benchmarks.timing import HEADER

parser = argparse.ArgumentParser("python -m benchmarks", description="Time the bridge on SBCL.")
parser.add_argument(
    "--only", choices=("latency", "start", "output", "data", "edit", "copies", "source")
)
parser.add_argument(
    "--beside",
    nargs=4,
    action="append",
    default=[],
    metavar=("NAME", "COMMAND", "TOOL", "JSON"),
    help="time another MCP server too, by a call that answers 3; repeatable",
)
parser.add_argument(
    "--verdict",
    nargs=4,
    action="append",
    default=[],
    metavar=("NAME", "TOOL", "JSON", "TEXT"),
    help=f"the call by which server NAME loads esrap's changes and runs {edit.TEST}, "
    "and a part of its answer when that passes",
)
arguments = parser.parse_args()
verdicts = {
    name: Call(tool, json.loads(given), text) for name, tool, given, text in arguments.verdict
}
if strangers := verdicts.keys() - {name for name, *_ in arguments.beside}:
    parser.error(f"--verdict {strangers.pop()} needs a --beside of the same name")
rivals = [
    Rival(name, shlex.split(command), Call(tool, json.loads(given), "3"), verdicts.get(name))
    for name, command, tool, given in arguments.beside
]
parts = {
    "latency": lambda: latency.run(rivals),
    "start": lambda: start.run(rivals),
    "output": output.run,
    "data": data.run,
    "edit": lambda: edit.run(rivals),
    "copies": copies.run,
    "source": source.run,
}
print(HEADER)
for name, run in parts.items():
    if arguments.only in (None, name):
        run()

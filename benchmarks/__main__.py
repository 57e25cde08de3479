import argparse
import json
import shlex

from benchmarks import copies, data, edit, latency, output, start
from benchmarks.timing import HEADER

parser = argparse.ArgumentParser("python -m benchmarks", description="Time the bridge on SBCL.")
parser.add_argument("--only", choices=("latency", "start", "output", "data", "edit", "copies"))
parser.add_argument(
    "--beside",
    nargs=4,
    action="append",
    default=[],
    metavar=("NAME", "COMMAND", "TOOL", "JSON"),
    help="time another MCP server too, by a call that answers 3; repeatable",
)
arguments = parser.parse_args()
rivals = [
    latency.Rival(name, shlex.split(command), tool, json.loads(given))
    for name, command, tool, given in arguments.beside
]
parts = {
    "latency": lambda: latency.run(rivals),
    "start": start.run,
    "output": output.run,
    "data": data.run,
    "edit": edit.run,
    "copies": copies.run,
}
print(HEADER)
for name, run in parts.items():
    if arguments.only in (None, name):
        run()

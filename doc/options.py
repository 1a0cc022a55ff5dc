# SPDX-License-Identifier: Apache-2.0
"""Prints doc/options.md from the plugins' own option tables: `options.py MEMSCOPE`."""

import os
import re
import subprocess
import sys

INTRODUCTION = """\
<!-- Made from the plugins' option tables by `make options-page`. -->
# The plugins and their options

Set an option in the [description](description.md), or with `--set PLUGIN.OPTION=VALUE`.
For example, `suppress` of the plugin `leak` hides the leak of [leak.py](examples/pytorch/leak.py):

```sh
memscope -- python leak.py
memscope replay --set 'leak.suppress=*/linear.py' memscope-out/latest
```

```text
Not seen  Suppressions hid 123.0 MiB from the leak analyzer.
```

`memscope plugins NAME` prints the options of one plugin, also of your own. Every analyzer and sink
also accepts `priority`."""
OPTION = re.compile(r"^  (\S+): (.*?)(?: \(default (.*)\))?\n      (.*)$", re.MULTILINE)


def plugins(*names: str) -> str:
    environment = {k: v for k, v in os.environ.items() if k != "MEMSCOPE_PLUGIN_PATH"}
    return subprocess.check_output([sys.argv[1], "plugins", *names], env=environment, text=True)


def plain(text: str) -> str:
    return re.sub(r"([|*<])", r"\\\1", text)


def print_plugin(name: str, purpose: str) -> None:
    if not purpose.startswith(name):
        purpose = purpose[0].upper() + purpose[1:]
    print(f"\n### {name}\n\n{plain(purpose).rstrip('.')}.")
    explanation = plugins(name)
    for kinds in re.findall(r"^Findings: (.*)$", explanation, re.MULTILINE):
        print("\nFindings: " + ", ".join(f"`{kind}`" for kind in kinds.split(", ")) + ".")
    options = [option for option in OPTION.findall(explanation) if option[0] != "priority"]
    if options:
        print("\n| Option | Takes | Default | Meaning |\n|---|---|---|---|")
    for option, takes, default, meaning in options:
        print(f"| `{option}` | {plain(takes)} | {default and f'`{default}`'} | {plain(meaning)} |")


def main() -> None:
    print(INTRODUCTION)
    listed = [line.split(maxsplit=2) for line in plugins().splitlines()]
    for wanted in ("source", "analyzer", "sink"):
        print(f"\n## {wanted.title()}s")
        for name, role, purpose in listed:
            if role == wanted:
                print_plugin(name, purpose)


if __name__ == "__main__":
    main()

# SPDX-License-Identifier: Apache-2.0
# `memscope doctor` runs this with the user's Python, however old: COMMAND OUTPUT_FOLDER
import sys

if sys.version_info < (3, 7):  # noqa: UP036
    sys.stderr.write("memscope: doctor needs Python 3.7 or later; try: memscope doctor PYTHON\n")
    sys.exit(125)

from screen import main

sys.exit(main(sys.argv[1], sys.argv[2]))

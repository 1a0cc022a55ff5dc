# SPDX-License-Identifier: Apache-2.0
"""Under memscope, a script that imports msMemScope's package gets memscope's."""

import importlib
import sys

for _part in (".analyzer", ".describe", ""):
    sys.modules["msmemscope" + _part] = importlib.import_module("memscope" + _part)

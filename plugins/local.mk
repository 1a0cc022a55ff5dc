# One line for each plugin, in alphabetical order.
include plugins/sources/replay/local.mk

# One line for each plugin, in alphabetical order.
include plugins/analyzers/decompose/local.mk
include plugins/analyzers/inefficiency/local.mk
include plugins/analyzers/leak/local.mk
include plugins/analyzers/oom/local.mk
include plugins/common/local.mk
include plugins/sinks/chrome_json/local.mk
include plugins/sinks/csv/local.mk
include plugins/sinks/protobuf/local.mk
include plugins/sinks/sqlite/local.mk
include plugins/sources/acl/local.mk
include plugins/sources/ascend/local.mk
include plugins/sources/atb/local.mk
include plugins/sources/heap/local.mk
include plugins/sources/mstx/local.mk
include plugins/sources/runtime/local.mk
include plugins/analyzers/watch/local.mk
include plugins/sources/torch/local.mk

HTML_PAGE = \
	plugins/sinks/html/page/answers.js \
	plugins/sinks/html/page/body.html \
	plugins/sinks/html/page/chart.js \
	plugins/sinks/html/page/common.js \
	plugins/sinks/html/page/charts.js \
	plugins/sinks/html/page/findings.js \
	plugins/sinks/html/page/flame.js \
	plugins/sinks/html/page/head.html \
	plugins/sinks/html/page/main.js \
	plugins/sinks/html/page/style.css \
	plugins/sinks/html/page/tables.js
EXTRA_DIST += $(HTML_PAGE)

plugin_PROGRAMS += lib/memscope/html.so
lib_memscope_html_so_SOURCES = \
	plugins/sinks/html/html.c \
	plugins/sinks/html/series.c \
	plugins/sinks/html/series.h
lib_memscope_html_so_CPPFLAGS = $(AM_CPPFLAGS) -DPAGE='"$(srcdir)/plugins/sinks/html/page/"'
lib_memscope_html_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_html_so_LDADD = $(SINK_LIBRARY)

# The assembler takes these files in, which the compiler's own list of dependencies misses.
$(lib_memscope_html_so_OBJECTS): $(HTML_PAGE)

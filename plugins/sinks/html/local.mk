# uplot/ holds three unchanged files of the npm package uplot 1.6.32.
HTML_PAGE = \
	plugins/sinks/html/page/answers.js \
	plugins/sinks/html/page/blocks.js \
	plugins/sinks/html/page/body.html \
	plugins/sinks/html/page/chart.js \
	plugins/sinks/html/page/charts.js \
	plugins/sinks/html/page/controls.js \
	plugins/sinks/html/page/data.js \
	plugins/sinks/html/page/dom.js \
	plugins/sinks/html/page/findings.js \
	plugins/sinks/html/page/flame.js \
	plugins/sinks/html/page/head.html \
	plugins/sinks/html/page/layers.js \
	plugins/sinks/html/page/loader.js \
	plugins/sinks/html/page/main.js \
	plugins/sinks/html/page/marks.js \
	plugins/sinks/html/page/match.js \
	plugins/sinks/html/page/moment.js \
	plugins/sinks/html/page/owners.js \
	plugins/sinks/html/page/parts.js \
	plugins/sinks/html/page/plot.js \
	plugins/sinks/html/page/ranks.js \
	plugins/sinks/html/page/search.js \
	plugins/sinks/html/page/segments.js \
	plugins/sinks/html/page/state.js \
	plugins/sinks/html/page/style.css \
	plugins/sinks/html/page/text.js \
	plugins/sinks/html/page/topics.js \
	plugins/sinks/html/page/view.js \
	plugins/sinks/html/uplot/LICENSE \
	plugins/sinks/html/uplot/uPlot.iife.min.js \
	plugins/sinks/html/uplot/uPlot.min.css
EXTRA_DIST += $(HTML_PAGE)

plugin_PROGRAMS += lib/memscope/html.so
lib_memscope_html_so_SOURCES = \
	plugins/sinks/html/cohorts.c \
	plugins/sinks/html/cohorts.h \
	plugins/sinks/html/data.c \
	plugins/sinks/html/data.h \
	plugins/sinks/html/history.c \
	plugins/sinks/html/history.h \
	plugins/sinks/html/html.c \
	plugins/sinks/html/json.h \
	plugins/sinks/html/lifetimes.c \
	plugins/sinks/html/lifetimes.h \
	plugins/sinks/html/names.c \
	plugins/sinks/html/names.h \
	plugins/sinks/html/ranking.h \
	plugins/sinks/html/track.c \
	plugins/sinks/html/track.h
lib_memscope_html_so_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) \
	-DFOLDER='"$(srcdir)/plugins/sinks/html/"'
lib_memscope_html_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_html_so_LDADD = $(SINK_LIBRARY) $(JANSSON_LIBS)

# The assembler takes these files in, which the compiler's own list of dependencies misses.
$(lib_memscope_html_so_OBJECTS): $(HTML_PAGE)

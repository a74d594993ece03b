/*
 * An OpenSM plugin that times the first routing engine alone, without discovery and without the
 * sending of tables. It prints "routed STATUS SECONDS PEAK_KIB" and ends OpenSM. With
 * STOPWATCH_AFTER in the environment, it times the first sweep that finds the file of that name.
 */

#include <opensm/osm_config.h> /* first: it decides the layout of OpenSM's structures */

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <opensm/osm_event_plugin.h>
#include <opensm/osm_opensm.h>
#include <opensm/osm_version.h>

static struct osm_routing_engine timed;
static struct timespec start;

static int stop(int status)
{
	struct timespec end;
	struct rusage usage;

	clock_gettime(CLOCK_MONOTONIC, &end);
	getrusage(RUSAGE_SELF, &usage);
	printf("routed %d %f %ld\n", status, end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9,
	       usage.ru_maxrss);
	fflush(stdout);
	_exit(0);
}

/* A positive status has OpenSM build its own hop tables, which is part of routing. */
static int build_lid_matrices(void *context)
{
	clock_gettime(CLOCK_MONOTONIC, &start);
	int status = timed.build_lid_matrices ? timed.build_lid_matrices(context) : 1;

	return status < 0 ? stop(status) : status;
}

static int build_forwarding_tables(void *context)
{
	return stop(timed.ucast_build_fwd_tables ? timed.ucast_build_fwd_tables(context) : 1);
}

static void report(void *osm, osm_epi_event_id_t event, void *data)
{
	struct osm_routing_engine *engine = ((osm_opensm_t *)osm)->routing_engine_list;
	const char *after = getenv("STOPWATCH_AFTER");

	if (event != OSM_EVENT_ID_HEAVY_SWEEP_DONE || timed.name || (after && access(after, F_OK)))
		return;
	if (!engine)
		stop(-1);
	timed = *engine;
	engine->build_lid_matrices = build_lid_matrices;
	engine->ucast_build_fwd_tables = build_forwarding_tables;
}

static void *create(osm_opensm_t *osm)
{
	return osm;
}

osm_event_plugin_t osm_event_plugin = { .osm_version = OSM_VERSION, .create = create, .report = report };

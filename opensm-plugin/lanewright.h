/* The interface of src/lib.rs. All numbers are in host byte order. */

#ifndef LANEWRIGHT_H
#define LANEWRIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct lanewright;

/* lanewright::live::DiscoveredPort, which describes the fields. */
struct lanewright_port {
	uint64_t node_guid, port_guid, peer_guid;
	uint8_t description[64];
	uint16_t lid;
	uint8_t lmc, node_type, node_ports, number, peer_number;
	uint8_t width, speed, extended_speed, vls_now, vls_next;
	bool is_fdr10, is_active, is_healthy;
};
_Static_assert(sizeof(struct lanewright_port) == 104, "the layout must be that of src/lib.rs");

struct lanewright_outcome {
	bool routed, sweep_again, sets_lanes;
};

struct lanewright *lanewright_new(const char *bundle,
				  void (*log)(void *context, bool is_error, const char *line), void *context);
void lanewright_free(struct lanewright *router);
struct lanewright_outcome lanewright_sweep(const struct lanewright *router, const struct lanewright_port *ports,
					   size_t count, bool qos);

/* These answer from the last sweep. Nodes go by port GUID. */
bool lanewright_forwarding(const struct lanewright *router, uint64_t guid, uint8_t *lft, size_t size);
void lanewright_sl2vl(const struct lanewright *router, uint64_t guid, uint8_t in, uint8_t out, uint8_t row[8]);
/* Fills pairs of a VL and a weight, and returns the limit of the high table. */
uint8_t lanewright_arbitration(const struct lanewright *router, size_t block, void *entries, size_t count);
uint8_t lanewright_path_sl(const struct lanewright *router, uint8_t asked, uint16_t source, uint16_t destination);
/* Calls add for each port of the group's tree, with its switch's node GUID. */
bool lanewright_multicast(const struct lanewright *router, uint16_t mlid, uint8_t sl, const uint64_t *members,
			  size_t count, void (*add)(void *context, uint16_t mlid, uint64_t guid, uint8_t port),
			  void *context);

#endif

/* Written by cbindgen from src/lib.rs, in `cargo test`. All numbers are in host byte order. */

#ifndef LANEWRIGHT_H
#define LANEWRIGHT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// The routing engine of one subnet manager.
struct lanewright;

// What the subnet manager must do after a sweep.
struct lanewright_outcome {
  // Install `Router::tables`. Otherwise the next routing engine takes over.
  bool routed;
  // Sweep once more, for the next stage, or because ports get their VLs only at the end of this sweep.
  bool sweep_again;
  // Unless 0, sweep after so many seconds, when a flapping cable will have been stable.
  uint32_t sweep_after;
  // Take SL2VL and VL arbitration from the tables too. Otherwise OpenSM's options set them, and
  // those are the site's wherever the routing has no need of its own.
  bool sets_lanes;
};

// Port 0 of a switch, or a cabled port of any node. Codes are those of PortInfo and NodeInfo.
struct lanewright_port {
  uint64_t node_guid;
  uint64_t port_guid;
  // The node GUID at the far end of the cable.
  uint64_t peer_guid;
  // Ends at the first zero, if there is one.
  uint8_t description[64];
  uint16_t lid;
  uint8_t lmc;
  uint8_t node_type;
  // The node's highest port number.
  uint8_t node_ports;
  uint8_t number;
  uint8_t peer_number;
  uint8_t width;
  uint8_t speed;
  uint8_t extended_speed;
  // OperationalVLs, as it is and as this sweep will set it.
  uint8_t vls_now;
  uint8_t vls_next;
  bool is_fdr10;
  bool is_active;
  // False once the manager has given the cable up for its errors.
  bool is_healthy;
};

// The forwarding table that a switch holds, indexed by LID.
struct lanewright_table {
  uint64_t port_guid;
  const uint8_t *entries;
  size_t size;
};

struct lanewright *lanewright_new(const char *bundle,
                                  void (*log)(void*, bool, const char*),
                                  void *context);

void lanewright_free(struct lanewright *_router);

struct lanewright_outcome lanewright_sweep(const struct lanewright *router,
                                           const struct lanewright_port *ports,
                                           size_t count,
                                           const struct lanewright_table *tables,
                                           size_t switches,
                                           bool qos);

// `engine` has routed, and the switches have answered with `tables`.
void lanewright_routing_done(const struct lanewright *router,
                             const char *engine,
                             const struct lanewright_table *tables,
                             size_t switches);

// This and the functions below answer from the last sweep. Nodes go by port GUID.
bool lanewright_forwarding(const struct lanewright *router,
                           uint64_t guid,
                           uint8_t *lft,
                           size_t size);

void lanewright_sl2vl(const struct lanewright *router,
                      uint64_t guid,
                      uint8_t input,
                      uint8_t output,
                      uint8_t *row);

// Fills pairs of a VL and a weight, and returns the limit of the high table.
uint8_t lanewright_arbitration(const struct lanewright *router,
                               size_t block,
                               void *entries,
                               size_t count);

uint8_t lanewright_path_sl(const struct lanewright *router,
                           uint8_t asked,
                           uint16_t source,
                           uint16_t destination);

// Calls `add` for each port of the group's tree, with its switch's node GUID.
bool lanewright_multicast(const struct lanewright *router,
                          uint16_t mlid,
                          uint8_t sl,
                          const uint64_t *members,
                          size_t count,
                          void (*add)(void*, uint16_t, uint64_t, uint8_t),
                          void *context);

#endif  /* LANEWRIGHT_H */

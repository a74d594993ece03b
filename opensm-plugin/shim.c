/*
 * Registers the routing engine "lanewright" with OpenSM, and copies between OpenSM's structures
 * and the Rust library. It decides nothing. OpenSM holds its lock during every callback of the engine,
 * and not while it reports an event.
 */

#include <opensm/osm_config.h> /* first: it decides the layout of OpenSM's structures */

#include <stdlib.h>
#include <string.h>

#include <opensm/osm_event_plugin.h>
#include <opensm/osm_multicast.h>
#include <opensm/osm_opensm.h>
#include <opensm/osm_qos_policy.h>
#include <opensm/osm_switch.h>
#include <opensm/osm_version.h>

#include <opensm/osm_mcast_mgr.h> /* last: it does not include what it uses */

#include "lanewright.h"

#define FOR_EACH(type, item, map)                                                           \
	for (type *item = (type *)cl_qmap_head(map); item != (const type *)cl_qmap_end(map); \
	     item = (type *)cl_qmap_next((cl_map_item_t *)item))

/* A positive value would run minhop under this engine's name. */
enum { ROUTED = 0, DECLINED = -1 };
/* In seconds. The timer counts milliseconds in 32 bits. */
enum { LONGEST_WAIT = 86400 };

struct plugin {
	osm_opensm_t *osm;
	struct lanewright *router;
	struct osm_routing_engine *engine;
	bool sets_lanes;
	cl_timer_t timer;
};

static void write_log(void *osm, bool is_error, const char *line)
{
	osm_log(&((osm_opensm_t *)osm)->log, is_error ? OSM_LOG_ERROR : OSM_LOG_INFO, "lanewright: %s%s\n",
		is_error ? "ERROR: " : "", line);
}

static struct lanewright_port describe(osm_opensm_t *osm, osm_node_t *node, osm_physp_t *physp)
{
	const ib_port_info_t *info = &physp->port_info;
	/* A switch states its capabilities on port 0 alone. */
	ib_net32_t capabilities = (node->sw ? osm_node_get_physp_ptr(node, 0) : physp)->port_info.capability_mask;
	osm_physp_t *peer = physp->p_remote_physp;
	struct lanewright_port port = {
		.node_guid = cl_ntoh64(osm_node_get_node_guid(node)),
		.port_guid = cl_ntoh64(physp->port_guid),
		.lid = cl_ntoh16(info->base_lid),
		.lmc = ib_port_info_get_lmc(info),
		.node_type = osm_node_get_type(node),
		.node_ports = node->node_info.num_ports,
		.number = physp->port_num,
		.width = info->link_width_active,
		.speed = ib_port_info_get_link_speed_active(info),
		.is_fdr10 = physp->ext_port_info.link_speed_active & FDR10,
		.is_active = ib_port_info_get_port_state(info) == IB_LINK_ACTIVE,
		.vls_now = ib_port_info_get_op_vls(info),
	};

	memcpy(port.description, node->node_desc.description, sizeof(port.description));
	if (capabilities & IB_PORT_CAP_HAS_EXT_SPEEDS)
		port.extended_speed = ib_port_info_get_link_speed_ext_active(info);
	if (peer) {
		port.peer_guid = cl_ntoh64(osm_node_get_node_guid(peer->p_node));
		port.peer_number = peer->port_num;
		port.is_healthy = osm_link_is_healthy(physp);
		port.vls_next = osm_physp_calc_link_op_vls(&osm->log, &osm->subn, physp, port.vls_now);
	}
	/* OpenSM sends no SL2VL to such a switch. */
	if (node->sw && !(capabilities & IB_PORT_CAP_HAS_SL_MAP))
		port.vls_next = 1;
	return port;
}

/* OpenSM copies each answer of a switch into its lft. The caller frees the array. */
static struct lanewright_table *installed_tables(osm_subn_t *subnet, size_t *count)
{
	struct lanewright_table *tables = calloc(cl_qmap_count(&subnet->sw_guid_tbl) + 1, sizeof(*tables));

	*count = 0;
	FOR_EACH(osm_switch_t, sw, &subnet->sw_guid_tbl)
		if (tables && sw->lft)
			tables[(*count)++] = (struct lanewright_table){
				cl_ntoh64(osm_node_get_physp_ptr(sw->p_node, 0)->port_guid), sw->lft, sw->lft_size
			};
	return tables;
}

/*
 * OpenSM knows nothing of the tables of a switch that is new to it or has rebooted, and rewrites them
 * whole. Stages must start from them, so they are read first. OpenSM awaits the answers before it routes.
 */
static void read_unknown_tables(osm_opensm_t *osm)
{
	FOR_EACH(osm_switch_t, sw, &osm->subn.sw_guid_tbl) {
		osm_physp_t *physp = osm_node_get_physp_ptr(sw->p_node, 0);
		osm_madw_context_t context = { .lft_context.node_guid = osm_node_get_node_guid(sw->p_node) };
		unsigned top = cl_ntoh16(sw->switch_info.lin_top);

		if (!(sw->need_update || osm->subn.need_update) || !sw->p_node->discovery_count || !physp)
			continue;
		if (top > IB_LID_UCAST_END_HO)
			top = 0;
		if (top >= sw->lft_size && osm_switch_prepare_path_rebuild(sw, top))
			continue;
		memset(sw->lft, OSM_NO_PATH, sw->lft_size);
		for (unsigned block = 0; top && block <= top / IB_SMP_DATA_SIZE; block++)
			osm_req_get(&osm->sm, osm_physp_get_dr_path_ptr(physp), IB_MAD_ATTR_LIN_FWD_TBL, cl_hton32(block),
				    FALSE, ib_port_info_get_m_key(&physp->port_info), 0, CL_DISP_MSGID_NONE, &context);
	}
}

static void report_routing(struct plugin *plugin)
{
	struct osm_routing_engine *used = plugin->osm->routing_engine_used;
	size_t count;
	struct lanewright_table *tables = installed_tables(&plugin->osm->subn, &count);

	if (tables)
		lanewright_routing_done(plugin->router, used ? used->name : "none", tables, count);
	free(tables);
}

static void on_event(void *context, osm_epi_event_id_t event, void *data)
{
	struct plugin *plugin = context;

	if (event == OSM_EVENT_ID_HEAVY_SWEEP_DONE && plugin->engine) {
		CL_PLOCK_EXCL_ACQUIRE(&plugin->osm->lock);
		read_unknown_tables(plugin->osm);
		CL_PLOCK_RELEASE(&plugin->osm->lock);
	} else if (event == OSM_EVENT_ID_UCAST_ROUTING_DONE) {
		CL_PLOCK_ACQUIRE(&plugin->osm->lock);
		report_routing(plugin);
		CL_PLOCK_RELEASE(&plugin->osm->lock);
	}
}

static void on_timer(void *context)
{
	osm_opensm_t *osm = context;

	if (osm_exit_flag || osm->subn.sm_state != IB_SMINFO_STATE_MASTER)
		return;
	osm->subn.force_heavy_sweep = TRUE;
	osm_sm_signal(&osm->sm, OSM_SIGNAL_SWEEP);
}

static struct lanewright_outcome sweep(struct plugin *plugin)
{
	osm_subn_t *subnet = &plugin->osm->subn;
	struct lanewright_outcome outcome = { 0 };
	struct lanewright_port *ports;
	size_t count = 0, capacity = 1, switches;
	struct lanewright_table *tables = installed_tables(subnet, &switches);

	FOR_EACH(osm_node_t, node, &subnet->node_guid_tbl)
		capacity += osm_node_get_num_physp(node);
	if (!tables || !(ports = calloc(capacity, sizeof(*ports)))) {
		free(tables);
		write_log(plugin->osm, true, "declining: out of memory");
		return outcome;
	}
	FOR_EACH(osm_node_t, node, &subnet->node_guid_tbl)
		for (unsigned number = 0; number < osm_node_get_num_physp(node); number++) {
			osm_physp_t *physp = osm_node_get_physp_ptr(node, number);

			if (physp && (number ? physp->p_remote_physp != NULL : node->sw != NULL))
				ports[count++] = describe(plugin->osm, node, physp);
		}
	outcome = lanewright_sweep(plugin->router, ports, count, tables, switches, subnet->opt.qos);
	free(tables);
	free(ports);
	return outcome;
}

/* With lmc_esp0 a switch has several LIDs. They share the routes of its first. */
static void route_extra_switch_lids(osm_subn_t *subnet, osm_switch_t *sw)
{
	FOR_EACH(osm_switch_t, target, &subnet->sw_guid_tbl) {
		unsigned first = cl_ntoh16(osm_node_get_base_lid(target->p_node, 0));
		unsigned end = first + (1u << osm_node_get_lmc(target->p_node, 0));

		for (unsigned lid = first + 1; lid < end && lid < sw->lft_size; lid++)
			sw->new_lft[lid] = sw->new_lft[first];
	}
}

static void update_sl2vl(void *context, osm_physp_t *physp, uint8_t in, uint8_t out, ib_slvl_table_t *row)
{
	struct plugin *plugin = context;

	if (physp->p_node->sw)
		physp = osm_node_get_physp_ptr(physp->p_node, 0);
	lanewright_sl2vl(plugin->router, cl_ntoh64(physp->port_guid), in, out, row->raw_vl_by_sl);
}

/*
 * A policy file cannot have a default level without an SL, and with one OpenSM refuses the queries
 * that name another and overrides the partitions'. So the SL is taken out of the level that
 * lanewright has marked. A site's own default level stays.
 */
static void grant_any_sl(osm_qos_policy_t *policy)
{
	osm_qos_level_t *level = policy ? policy->p_default_qos_level : NULL;

	if (level && level->use && strstr(level->use, "lanewright-any-sl"))
		level->sl_set = FALSE;
}

/* OpenSM calls this right after it has read the policy, and before it answers another query. */
static void update_vlarb(void *context, osm_physp_t *physp, uint8_t number, ib_vl_arb_table_t *block,
			 unsigned length, unsigned block_number)
{
	struct plugin *plugin = context;

	grant_any_sl(plugin->osm->subn.p_qos_policy);
	if (plugin->sets_lanes)
		physp->vl_high_limit = lanewright_arbitration(plugin->router, block_number, block->vl_entry, length);
}

static int build_forwarding_tables(void *context)
{
	struct plugin *plugin = context;
	osm_subn_t *subnet = &plugin->osm->subn;
	struct lanewright_outcome outcome = sweep(plugin);

	if (outcome.sweep_again)
		subnet->force_heavy_sweep = TRUE;
	if (outcome.sweep_after)
		cl_timer_start(&plugin->timer, 1000 * (outcome.sweep_after < LONGEST_WAIT ? outcome.sweep_after : LONGEST_WAIT));
	if (!outcome.routed)
		return DECLINED;
	/* The mere presence of this hook makes OpenSM send each pair of ports its own row, in place of one. */
	plugin->engine->update_sl2vl = outcome.sets_lanes ? update_sl2vl : NULL;
	plugin->sets_lanes = outcome.sets_lanes;
	FOR_EACH(osm_switch_t, sw, &subnet->sw_guid_tbl) {
		uint64_t guid = cl_ntoh64(osm_node_get_physp_ptr(sw->p_node, 0)->port_guid);

		if (!lanewright_forwarding(plugin->router, guid, sw->new_lft, sw->lft_size))
			return DECLINED;
		if (subnet->opt.lmc_esp0)
			route_extra_switch_lids(subnet, sw);
	}
	return ROUTED;
}

static uint8_t path_sl(void *context, uint8_t hint, const ib_net16_t source, const ib_net16_t destination)
{
	struct plugin *plugin = context;

	return lanewright_path_sl(plugin->router, hint, cl_ntoh16(source), cl_ntoh16(destination));
}

static void add_multicast_port(void *context, uint16_t mlid, uint64_t guid, uint8_t port)
{
	struct plugin *plugin = context;
	osm_switch_t *sw = osm_get_switch_by_guid(&plugin->osm->subn, cl_hton64(guid));

	if (!sw)
		return;
	if (mlid <= sw->mcast_tbl.max_mlid_ho && mlid - IB_LID_MCAST_START_HO < sw->mcast_tbl.mft_depth)
		osm_mcast_tbl_set(&sw->mcast_tbl, mlid, port);
	else
		osm_log(&plugin->osm->log, OSM_LOG_ERROR,
			"lanewright: ERROR: the table of switch 0x%016" PRIx64 " ends before multicast group 0x%04x\n",
			guid, mlid);
}

static ib_api_status_t build_multicast_tree(void *context, osm_mgrp_box_t *box)
{
	struct plugin *plugin = context;
	ib_api_status_t status = IB_INSUFFICIENT_MEMORY;
	uint64_t *members = NULL;
	size_t count = 0;
	uint8_t sl = 0;
	cl_qlist_t list;
	cl_qmap_t by_guid;

	if (!cl_is_qlist_empty(&box->mgrp_list)) {
		osm_mgrp_t *group = cl_item_obj(cl_qlist_head(&box->mgrp_list), group, list_item);

		ib_member_get_sl_flow_hop(group->mcmember_rec.sl_flow_hop, &sl, NULL, NULL);
	}
	if (!osm_mcast_make_port_list_and_map(&list, &by_guid, box) &&
	    (members = calloc(cl_qmap_count(&by_guid) + 1, sizeof(*members)))) {
		FOR_EACH(cl_map_item_t, member, &by_guid)
			members[count++] = cl_ntoh64(cl_qmap_key(member));
		status = lanewright_multicast(plugin->router, box->mlid, sl, members, count, add_multicast_port, plugin) ?
			 IB_SUCCESS : IB_ERROR;
	}
	free(members);
	osm_mcast_drop_port_list(&list);
	return status;
}

static int set_up_engine(struct osm_routing_engine *engine, osm_opensm_t *osm)
{
	struct plugin *plugin = engine->context;

	plugin->engine = engine;
	engine->ucast_build_fwd_tables = build_forwarding_tables;
	engine->update_vlarb = update_vlarb;
	engine->path_sl = path_sl;
	engine->mcast_build_stree = build_multicast_tree;
	if (osm->subn.opt.use_ucast_cache) {
		write_log(osm, false, "turning use_ucast_cache off: every sweep must be compared with the bundle");
		osm->subn.opt.use_ucast_cache = FALSE;
	}
	return 0;
}

static void destroy(void *context)
{
	struct plugin *plugin = context;

	cl_timer_destroy(&plugin->timer);
	lanewright_free(plugin->router);
	free(plugin);
}

static void *create(osm_opensm_t *osm)
{
	static const external_routing_engine_module_t module = { .name = "lanewright", .setup = set_up_engine };
	const char *bundle = osm->subn.opt.event_plugin_options;
	struct plugin *plugin;

	if (!bundle || !*bundle) {
		write_log(osm, true, "event_plugin_options must be the path of a routing.bundle");
		return NULL;
	}
	if (!(plugin = malloc(sizeof(*plugin))))
		return NULL;
	*plugin = (struct plugin){ .osm = osm, .router = lanewright_new(bundle, write_log, osm) };
	if (cl_timer_init(&plugin->timer, on_timer, osm) != CL_SUCCESS ||
	    osm_register_external_routing_engine(osm, &module, plugin) != CL_SUCCESS) {
		destroy(plugin);
		return NULL;
	}
	return plugin;
}

osm_event_plugin_t osm_event_plugin = { .osm_version = OSM_VERSION, .create = create, .delete = destroy,
				       .report = on_event };

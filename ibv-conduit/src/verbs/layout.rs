//! Compares the checked-in bindings with the installed headers.

use std::fmt::Write;
use std::mem::offset_of;

use gasnet_test_harness::{Job, scratch};

use super::sys::*;

macro_rules! facts {
    ($($type:ident { $($($field:ident).+),* })* ; $($constant:ident)*) => {
        vec![
            $($((
                concat!("offsetof(struct ", stringify!($type), ", ", stringify!($($field).+), ")"),
                offset_of!($type, $($field).+),
            ),)*)*
            $((stringify!($constant), $constant as usize),)*
        ]
    };
}

macro_rules! sizes {
    ($($type:ident)*) => { [$((concat!("sizeof(struct ", stringify!($type), ")"), size_of::<$type>())),*] };
}

#[test]
fn the_bindings_match_the_headers() {
    let mut facts = facts! {
        ibv_device { transport_type, name, ibdev_path }
        ibv_context { ops.poll_cq, ops.req_notify_cq, ops.post_send, ops.post_recv, ops.post_srq_recv, async_fd, abi_compat }
        ibv_device_attr { max_qp, max_qp_wr, max_cqe, max_qp_rd_atom, max_qp_init_rd_atom, atomic_cap, max_srq_wr }
        ibv_device_attr { phys_port_cnt, max_mr_size, max_srq }
        ibv_async_event { element.port_num, event_type }
        ibv_device_attr_ex { odp_caps.general_caps, odp_caps.per_transport_caps.rc_odp_caps }
        ibv_port_attr { state, active_mtu, gid_tbl_len, max_msg_sz, pkey_tbl_len, lid, link_layer, flags }
        ibv_gid_entry { gid, gid_type }
        ibv_mr { lkey, rkey }
        ibv_qp { qp_num }
        ibv_comp_channel { fd }
        ibv_qp_init_attr { send_cq, recv_cq, srq, cap.max_inline_data, qp_type }
        ibv_qp_attr { path_mtu, qkey, dest_qp_num, ah_attr.grh.sgid_index, ah_attr.dlid, pkey_index, rnr_retry }
        ibv_send_wr { next, sg_list, opcode, send_flags, wr.rdma.rkey, wr.atomic.rkey, wr.ud.remote_qkey }
        ibv_wc { status, vendor_err, byte_len, qp_num, src_qp };
        IBV_ACCESS_ON_DEMAND IBV_ACCESS_REMOTE_ATOMIC IBV_SEND_INLINE IBV_WR_ATOMIC_FETCH_AND_ADD IBV_QP_DEST_QPN
        IBV_WC_RETRY_EXC_ERR IBV_LINK_LAYER_ETHERNET IBV_GID_TYPE_ROCE_V2 IBV_ODP_SUPPORT_IMPLICIT IBV_MTU_4096
        IB_UVERBS_QPF_GRH_REQUIRED IBV_ACCESS_RELAXED_ORDERING IBV_EVENT_SRQ_ERR
    };
    facts.extend(sizes!(ibv_wc ibv_sge ibv_recv_wr ibv_send_wr ibv_device_attr ibv_ah_attr ibv_srq_init_attr));
    // This table grows at its start, so only the distance from its end is fixed.
    facts.push((
        "offsetof(struct verbs_context, context) - offsetof(struct verbs_context, query_device_ex)",
        offset_of!(verbs_context, context) - offset_of!(verbs_context, query_device_ex),
    ));

    let mut source = String::from("#include <infiniband/verbs.h>\n");
    for (expression, value) in facts {
        writeln!(source, "_Static_assert({expression} == {value}, \"the bindings differ\");").unwrap();
    }
    let folder = scratch();
    std::fs::write(folder.path().join("layout.c"), source).unwrap();
    Job::new("cc").args(["-fsyntax-only", "layout.c"]).directory(folder.path()).run().assert_status(0);
}

//! The checked-in bindings against the system's libfabric headers. conda-forge's package has none.

use std::mem::offset_of;

use gasnet_test_harness::Job;

use super::sys::*;

/// Later versions append fields, so a size is only a lower bound, unless the struct is marked as `fixed`.
macro_rules! layout {
    ($($($fixed:lifetime)? $name:ident { $($field:ident)* })*) => {
        [$(
            format!(
                "sizeof(struct {}) {} {}",
                stringify!($name),
                if stringify!($($fixed)?).is_empty() { ">=" } else { "==" },
                size_of::<$name>()
            ),
            $(format!(
                "offsetof(struct {}, {}) == {}",
                stringify!($name),
                stringify!($field).trim_end_matches('_'),
                offset_of!($name, $field)
            ),)*
        )*]
    };
}

macro_rules! values {
    ($($name:ident)*) => { [$(format!("{} == {}ULL", stringify!($name), $name),)*] };
}

#[test]
fn the_bindings_match_the_headers() {
    let layouts = layout! {
        fi_info { next caps mode addr_format tx_attr rx_attr ep_attr domain_attr fabric_attr nic }
        fid_nic { bus_attr link_attr }
        fi_bus_attr { bus_type attr }
        fi_pci_attr { domain_id bus_id device_id function_id }
        fi_link_attr { state }
        fi_ops_ep { setopt }
        fi_tx_attr { op_flags msg_order inject_size size }
        fi_rx_attr { msg_order size }
        fi_ep_attr { type_ protocol protocol_version max_msg_size }
        fi_domain_attr { name threading data_progress resource_mgmt av_type mr_mode mr_key_size }
        fi_fabric_attr { name prov_name }
        fi_cq_err_entry { op_context err prov_errno err_data err_data_size }
        fi_ops { close bind control }
        fi_ops_fabric { domain trywait }
        fi_ops_domain { av_open cq_open endpoint }
        fi_ops_mr { reg }
        fi_ops_av { insert }
        fi_ops_cm { getname }
        fi_ops_cq { read readerr strerror }
        fi_ops_msg { recv recvmsg sendmsg inject }
        fi_ops_rma { read writemsg }
        fi_ops_atomic { readwritemsg compwritemsg readwritevalid compwritevalid }
        fid_fabric { fid ops }
        fid_domain { fid ops mr }
        fid_ep { fid ops cm msg rma atomic }
        fid_cq { fid ops }
        fid_av { fid ops }
        fid_mr { fid mem_desc key }
        'fixed fid { ops }
        'fixed fi_context2 {}
        'fixed fi_av_attr { type_ count }
        'fixed fi_cq_attr { size format wait_obj }
        'fixed fi_cq_data_entry { op_context flags len buf }
        'fixed fi_msg { msg_iov desc iov_count addr context data }
        'fixed fi_msg_rma { msg_iov desc iov_count addr rma_iov rma_iov_count context data }
        'fixed fi_rma_iov { addr len key }
        'fixed fi_msg_atomic { msg_iov desc iov_count addr rma_iov rma_iov_count datatype op context data }
        'fixed fi_ioc { addr count }
        'fixed fi_rma_ioc { addr count key }
    };
    let values = values! {
        FI_MSG FI_RMA FI_ATOMIC FI_READ FI_WRITE FI_RECV FI_SEND FI_REMOTE_READ FI_REMOTE_WRITE FI_REMOTE_COMM
        FI_LOCAL_COMM FI_MULTI_RECV FI_OPT_ENDPOINT FI_OPT_MIN_MULTI_RECV FI_BUS_PCI FI_LINK_DOWN
        FI_COMPLETION FI_INJECT_COMPLETE FI_DELIVERY_COMPLETE FI_PROV_ATTR_ONLY FI_ORDER_SAW
        FI_MR_LOCAL FI_MR_VIRT_ADDR FI_MR_ALLOCATED FI_MR_PROV_KEY FI_MR_ENDPOINT
        FI_CONTEXT FI_CONTEXT2 FI_ASYNC_IOV FI_RX_CQ_DATA FI_EAGAIN FI_EAVAIL FI_GETWAIT FI_ENABLE FI_WAIT_FD
        FI_EP_RDM FI_THREAD_DOMAIN FI_PROGRESS_MANUAL FI_RM_ENABLED FI_CQ_FORMAT_DATA FI_UINT64 FI_SUM FI_CSWAP
    };
    let includes = ["fi_atomic", "fi_cm", "fi_errno", "fi_rma"].map(|name| format!("#include <rdma/{name}.h>\n"));
    let claims = layouts.iter().chain(&values).map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n"));
    let source: String = includes.into_iter().chain(claims).collect();
    Job::new("cc").args(["-fsyntax-only", "-xc", "-"]).input(source).run().assert_success();
}

//! The rows of `agent_info.csv`, most of whose columns are keys of an agent's `extdata`.

use crate::cells::Value;
use crate::error::Result;
use crate::partition::Partition;

const STORED: [&str; 4] = ["extdata", "type", "name", "model_name"];
const BEFORE_CAPABILITIES: &str = "guid node_id logical_node_id agent_type cpu_cores_count simd_count cpu_core_id_base \
    simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws wave_front_size num_xcc cu_count array_count \
    num_shader_banks simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu gfx_target_version \
    vendor_id device_id location_id domain drm_render_minor num_sdma_engines num_sdma_xgmi_engines \
    num_sdma_queues_per_engine num_cp_queues max_engine_clk_ccompute max_engine_clk_fcompute sdma_fw_version fw_version";
const CAPABILITIES: &str = "HotPluggable HSAMMUPresent SharedWithGraphics QueueSizePowerOfTwo QueueSize32bit \
    QueueIdleEvent VALimit WatchPointsSupported WatchPointsTotalBits DoorbellType AQLQueueDoubleMap DebugTrapSupported \
    WaveLaunchTrapOverrideSupported WaveLaunchModeSupported PreciseMemoryOperationsSupported \
    DEPRECATED_SRAM_EDCSupport Mem_EDCSupport RASEventNotify ASICRevision SRAM_EDCSupport SVMAPISupported \
    CoherentHostAccess DebugSupportedFirmware PreciseALUOperationsSupported PerQueueResetSupported";
const AFTER_CAPABILITIES: &str = "cu_per_engine max_waves_per_cu workgroup_max_size family_id grid_max_size \
    local_mem_size hive_id gpu_id workgroup_max_dim_x workgroup_max_dim_y workgroup_max_dim_z grid_max_dim_x \
    grid_max_dim_y grid_max_dim_z name vendor_name product_name model_name";

pub fn names() -> Vec<String> {
    let [before, after] =
        [BEFORE_CAPABILITIES, AFTER_CAPABILITIES].map(|names| names.split(' ').map(str::to_owned));
    before
        .chain(CAPABILITIES.split(' ').map(|key| format!("cap_{key}")))
        .chain(after)
        .collect()
}

fn find<'j>(extdata: &'j serde_json::Value, name: &str) -> &'j serde_json::Value {
    match (name, name.strip_prefix("cap_"), name.rsplit_once('_')) {
        ("sdma_fw_version", ..) => &extdata[name]["uCodeSDMA"],
        ("fw_version", ..) => &extdata[name]["uCode"],
        (_, Some(key), _) => &extdata["capability"][key],
        (_, _, Some((object, axis))) if object.ends_with("_dim") => &extdata[object][axis],
        _ => &extdata[name],
    }
}

fn value(json: &serde_json::Value) -> Value {
    match json {
        serde_json::Value::Null => Value::Null,
        serde_json::Value::Bool(flag) => i64::from(*flag).into(),
        serde_json::Value::String(text) => text.as_str().into(),
        // An id above 2^63 stays exact as text.
        other => other
            .as_i64()
            .map_or_else(|| other.to_string().into(), Value::from),
    }
}

pub fn rows(partition: &Partition) -> Result<Vec<Vec<Value>>> {
    let (agents, names) = (
        partition
            .table("rocpd_info_agent")
            .map_or(Ok(Vec::new()), |table| table.values(&STORED))?,
        names(),
    );
    let row = |stored: Vec<Value>| {
        let extdata: serde_json::Value =
            serde_json::from_str(&stored[0].to_string()).unwrap_or_default();
        let cell = |name: &String| match name.as_str() {
            "guid" => partition.guid().into(),
            "agent_type" => stored[1].clone(),
            "name" => stored[2].clone(),
            "model_name" => stored[3].clone(),
            key => value(find(&extdata, key)),
        };
        names.iter().map(cell).collect()
    };
    Ok(agents.into_iter().map(row).collect())
}

//! The rows of `agent_info.csv`.
//!
//! Most of its hundred columns are keys of an agent's `extdata`, which is parsed once here instead
//! of once for each column in SQL.

use crate::cells::Value;
use crate::error::Result;
use crate::partition::Partition;

const STORED: [&str; 4] = ["extdata", "type", "name", "model_name"];
const BEFORE_CAPABILITIES: &str = "\
    guid node_id logical_node_id agent_type cpu_cores_count simd_count cpu_core_id_base \
    simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws wave_front_size \
    num_xcc cu_count array_count num_shader_banks simd_arrays_per_engine cu_per_simd_array \
    simd_per_cu max_slots_scratch_cu gfx_target_version vendor_id device_id location_id domain \
    drm_render_minor num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine \
    num_cp_queues max_engine_clk_ccompute max_engine_clk_fcompute sdma_fw_version fw_version";
const CAPABILITIES: &str = "\
    HotPluggable HSAMMUPresent SharedWithGraphics QueueSizePowerOfTwo QueueSize32bit \
    QueueIdleEvent VALimit WatchPointsSupported WatchPointsTotalBits DoorbellType \
    AQLQueueDoubleMap DebugTrapSupported WaveLaunchTrapOverrideSupported WaveLaunchModeSupported \
    PreciseMemoryOperationsSupported DEPRECATED_SRAM_EDCSupport Mem_EDCSupport RASEventNotify \
    ASICRevision SRAM_EDCSupport SVMAPISupported CoherentHostAccess DebugSupportedFirmware \
    PreciseALUOperationsSupported PerQueueResetSupported";
const AFTER_CAPABILITIES: &str = "\
    cu_per_engine max_waves_per_cu workgroup_max_size family_id grid_max_size local_mem_size \
    hive_id gpu_id workgroup_max_dim_x workgroup_max_dim_y workgroup_max_dim_z grid_max_dim_x \
    grid_max_dim_y grid_max_dim_z name vendor_name product_name model_name";

pub fn names() -> Vec<String> {
    let mut names: Vec<String> = BEFORE_CAPABILITIES.split(' ').map(str::to_owned).collect();
    names.extend(CAPABILITIES.split(' ').map(|key| format!("cap_{key}")));
    names.extend(AFTER_CAPABILITIES.split(' ').map(str::to_owned));
    names
}

fn find<'j>(extdata: &'j serde_json::Value, name: &str) -> &'j serde_json::Value {
    if let Some(key) = name.strip_prefix("cap_") {
        return &extdata["capability"][key];
    }
    if let Some((object, axis)) = name.rsplit_once('_')
        && object.ends_with("_dim")
    {
        return &extdata[object][axis];
    }
    match name {
        "sdma_fw_version" => &extdata[name]["uCodeSDMA"],
        "fw_version" => &extdata[name]["uCode"],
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
    let names = names();
    let mut rows = Vec::new();
    for stored in partition.stored.values("rocpd_info_agent", &STORED)? {
        let [extdata, kind, name, model_name] = &stored[..] else {
            continue;
        };
        let extdata = serde_json::from_str(&extdata.to_string()).unwrap_or_default();
        let cell = |column: &String| match column.as_str() {
            "guid" => partition.guid().into(),
            "agent_type" => kind.clone(),
            "name" => name.clone(),
            "model_name" => model_name.clone(),
            key => value(find(&extdata, key)),
        };
        rows.push(names.iter().map(cell).collect());
    }
    Ok(rows)
}

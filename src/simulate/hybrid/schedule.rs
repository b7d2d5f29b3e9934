//! What the ranks of a pipeline stage launch in one step, after Megatron-LM.
//!
//! A stage holds one transformer layer, with sequence parallelism. It runs one forward pass for
//! each later stage, then a forward and a backward pass in turn (1F1B), then the backward passes
//! that are left. With three stages and four microbatches:
//!
//! ```text
//! stage 0   F0 F1 F2 B0 F3 B1 B2 B3
//! stage 1   F0 F1 B0 F2 B1 F3 B2 B3
//! stage 2   F0 B0 F1 B1 F2 B2 F3 B3
//! ```
//!
//! Gradients are reduced in two buckets, the first while the last backward pass still runs.

use super::grid::GroupKind;
use super::job::{DemoLabels, HybridJob};

const ACTIVATION_BYTES: i64 = 12 << 20;
const BUCKET_BYTES: i64 = 28 << 20;
/// Tensors hold bfloat16.
pub const ELEMENT_BYTES: i64 = 2;

#[derive(Debug, PartialEq, Eq)]
pub struct Kernel {
    pub name: &'static str,
    pub usual_ns: i64,
    /// Its time grows with this power of a microbatch's size.
    pub growth: i32,
}

const fn kernel(name: &'static str, usual_ns: i64, growth: i32) -> Kernel {
    Kernel {
        name,
        usual_ns,
        growth,
    }
}

const NORM: Kernel = kernel("rms_norm<bf16, 512>(bf16*, bf16 const*, float)", 47_000, 1);
const QKV: Kernel = kernel("gemm_nt<bf16, Tile<192, 128, 64>>(GemmArgs)", 395_000, 1);
const ATTENTION: Kernel = kernel("flash_attention<bf16, 64>(AttentionArgs)", 470_000, 2);
const PROJECTION: Kernel = kernel("gemm_nt<bf16, Tile<128, 96, 64>>(GemmArgs)", 165_000, 1);
const MLP: Kernel = kernel("gemm_nt<bf16, Tile<256, 192, 32>>(GemmArgs)", 560_000, 1);
const SWIGLU: Kernel = kernel("swiglu<bf16>(bf16*, bf16 const*, int)", 62_000, 1);
const NORM_GRAD: Kernel = kernel("rms_norm_grad<bf16, 512>(NormGradArgs)", 83_000, 1);
const QKV_GRAD: Kernel = kernel("gemm_tn<bf16, Tile<192, 128, 64>>(GemmArgs)", 770_000, 1);
const ATTENTION_GRAD: Kernel = kernel("flash_attention_grad<bf16>(GradArgs)", 1_120_000, 2);
const PROJECTION_GRAD: Kernel = kernel("gemm_tn<bf16, Tile<128, 96, 64>>(GemmArgs)", 340_000, 1);
const MLP_GRAD: Kernel = kernel("gemm_tn<bf16, Tile<256, 192, 32>>(GemmArgs)", 1_090_000, 1);
const SWIGLU_GRAD: Kernel = kernel("swiglu_grad<bf16>(bf16*, bf16 const*, int)", 96_000, 1);
const GRADIENT_NORM: Kernel = kernel("sum_of_squares<float>(float*, TensorList)", 210_000, 0);
const OPTIMIZER: Kernel = kernel(
    "adamw_step<float, bf16>(TensorList, AdamArgs)",
    1_300_000,
    0,
);
const HEAD: Kernel = kernel("vocabulary_head<bf16>(HeadArgs)", 1_250_000, 1);
const HEAD_GRAD: Kernel = kernel("vocabulary_head_grad<bf16>(HeadArgs)", 2_350_000, 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    AllGather,
    ReduceScatter,
    AllReduce,
    Send,
    Receive,
    /// A send and a receive in one kernel.
    Exchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Communication {
    pub operation: Operation,
    pub group: GroupKind,
    /// Of the whole array.
    pub bytes: i64,
    /// The stage at the other end of a send or a receive.
    pub peer_stage: Option<usize>,
    /// Otherwise the kernels that are launched next wait for it.
    pub overlaps: bool,
}

impl Communication {
    pub fn kernel_name(&self, labels: DemoLabels) -> &'static str {
        match self.operation {
            _ if labels == DemoLabels::None => "rccl_main_kernel(ncclDevComm*, ncclWork*)",
            Operation::AllGather => "ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgs)",
            Operation::ReduceScatter => {
                "ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL(ncclDevKernelArgs)"
            }
            Operation::AllReduce => "ncclDevKernel_AllReduce_Sum_bf16_TREE_LL(ncclDevKernelArgs)",
            _ => "ncclDevKernel_SendRecv(ncclDevKernelArgs)",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Compute(&'static Kernel),
    /// Work beyond the layer, which only a heavy stage has.
    Surplus(&'static Kernel),
    Communicate(Communication),
    /// Later kernels wait for the transfers that overlap.
    AwaitGradients,
    /// The host waits for all streams.
    Synchronize,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub work: Work,
    pub microbatch: Option<usize>,
    /// PyTorch launches backward passes from a thread of their own.
    pub is_backward: bool,
}

const fn collective(operation: Operation, group: GroupKind, bytes: i64, overlaps: bool) -> Work {
    Work::Communicate(Communication {
        operation,
        group,
        bytes,
        peer_stage: None,
        overlaps,
    })
}

const fn activations(operation: Operation) -> Work {
    collective(operation, GroupKind::Tensor, ACTIVATION_BYTES, false)
}

const GATHER: Work = activations(Operation::AllGather);
const SCATTER: Work = activations(Operation::ReduceScatter);
const BUCKET: Work = collective(Operation::AllReduce, GroupKind::Data, BUCKET_BYTES, true);

const FORWARD: [Work; 13] = [
    Work::Compute(&NORM),
    GATHER,
    Work::Compute(&QKV),
    Work::Compute(&ATTENTION),
    Work::Compute(&PROJECTION),
    SCATTER,
    Work::Compute(&NORM),
    GATHER,
    Work::Compute(&MLP),
    Work::Compute(&SWIGLU),
    Work::Compute(&MLP),
    SCATTER,
    Work::Surplus(&HEAD),
];
const MLP_BACKWARD: [Work; 7] = [
    Work::Surplus(&HEAD_GRAD),
    GATHER,
    Work::Compute(&MLP_GRAD),
    Work::Compute(&SWIGLU_GRAD),
    Work::Compute(&MLP_GRAD),
    SCATTER,
    Work::Compute(&NORM_GRAD),
];
const ATTENTION_BACKWARD: [Work; 6] = [
    GATHER,
    Work::Compute(&PROJECTION_GRAD),
    Work::Compute(&ATTENTION_GRAD),
    Work::Compute(&QKV_GRAD),
    SCATTER,
    Work::Compute(&NORM_GRAD),
];
const UPDATE: [Work; 5] = [
    Work::AwaitGradients,
    Work::Compute(&GRADIENT_NORM),
    collective(Operation::AllReduce, GroupKind::Model, ELEMENT_BYTES, false),
    Work::Compute(&OPTIMIZER),
    Work::Synchronize,
];

pub fn step_of(job: &HybridJob, stage: usize) -> Vec<Instruction> {
    let stages = job.grid.pipeline.size;
    let previous = stage.checked_sub(1);
    let next = Some(stage + 1).filter(|next| *next < stages);
    let ahead = (stages - 1 - stage).min(job.microbatches);
    let paired = job.microbatches - ahead;
    let mut step = Step {
        job,
        instructions: Vec::new(),
    };
    for microbatch in 0..ahead {
        step.pass_on(previous, &[Operation::Receive]);
        step.forward(microbatch);
        step.pass_on(next, &[Operation::Send]);
    }
    if paired > 0 {
        step.pass_on(previous, &[Operation::Receive]);
    }
    for microbatch in 0..paired {
        step.forward(ahead + microbatch);
        step.pass_on(next, &[Operation::Send, Operation::Receive]);
        step.backward(microbatch);
        if microbatch + 1 < paired {
            step.pass_on(previous, &[Operation::Receive, Operation::Send]);
        } else {
            step.pass_on(previous, &[Operation::Send]);
        }
    }
    for microbatch in paired..job.microbatches {
        step.pass_on(next, &[Operation::Receive]);
        step.backward(microbatch);
        step.pass_on(previous, &[Operation::Send]);
    }
    step.add(&UPDATE, None, false);
    step.instructions
}

struct Step<'j> {
    job: &'j HybridJob,
    instructions: Vec<Instruction>,
}

impl Step<'_> {
    /// A group of one launches nothing.
    fn add(&mut self, works: &[Work], microbatch: Option<usize>, is_backward: bool) {
        for &work in works {
            if !matches!(work, Work::Communicate(with) if self.job.grid.size(with.group) == 1) {
                self.instructions.push(Instruction {
                    work,
                    microbatch,
                    is_backward,
                });
            }
        }
    }

    fn forward(&mut self, microbatch: usize) {
        self.add(&FORWARD, Some(microbatch), false);
    }

    fn backward(&mut self, microbatch: usize) {
        for half in [&MLP_BACKWARD[..], &ATTENTION_BACKWARD] {
            self.add(half, Some(microbatch), true);
            if microbatch + 1 == self.job.microbatches {
                self.add(&[BUCKET], None, true);
            }
        }
    }

    /// Sends to and receives from a neighbour, if there is one.
    fn pass_on(&mut self, peer_stage: Option<usize>, operations: &[Operation]) {
        if peer_stage.is_none() {
            return;
        }
        let elements = ACTIVATION_BYTES / ELEMENT_BYTES / self.job.grid.tensor.size as i64;
        let work = |operation: &Operation| {
            Work::Communicate(Communication {
                operation: *operation,
                group: GroupKind::Pipeline,
                bytes: elements * ELEMENT_BYTES,
                peer_stage,
                overlaps: false,
            })
        };
        let works = match operations {
            _ if !self.job.batches_sends => operations.iter().map(work).collect(),
            // Megatron-LM synchronises after each batch.
            [only] => vec![work(only), Work::Synchronize],
            _ => vec![work(&Operation::Exchange), Work::Synchronize],
        };
        self.add(&works, None, false);
    }
}

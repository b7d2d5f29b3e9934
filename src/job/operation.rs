//! What a communication kernel does, under any of the names that tools give it.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    #[default]
    Unknown,
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Barrier,
    Broadcast,
    Reduce,
    Send,
    Receive,
    /// A send, a receive or a batch of them. NCCL runs an all-to-all in the same kernel.
    SendReceive,
}

/// In lower case and without underscores. A word comes before those that it contains.
const WORDS: [(&str, Operation); 11] = [
    ("allreduce", Operation::AllReduce),
    ("crossdevicereduce", Operation::AllReduce),
    ("allgather", Operation::AllGather),
    ("reducescatter", Operation::ReduceScatter),
    ("alltoall", Operation::AllToAll),
    ("sendrecv", Operation::SendReceive),
    ("barrier", Operation::Barrier),
    ("broadcast", Operation::Broadcast),
    ("reduce", Operation::Reduce),
    ("send", Operation::Send),
    ("recv", Operation::Receive),
];

impl Operation {
    /// From a kernel's name, a call's, or a label such as `_reduce_scatter_base`.
    pub fn named_in(name: &str) -> Self {
        let function = name.split('(').next().unwrap_or(name);
        let plain = function.to_ascii_lowercase().replace('_', "");
        let found = WORDS.iter().find(|(word, _)| plain.contains(word));
        found.map_or(Self::Unknown, |(_, operation)| *operation)
    }

    pub fn name(self) -> Option<&'static str> {
        Some(match self {
            Self::Unknown => return None,
            Self::AllReduce => "all_reduce",
            Self::AllGather => "all_gather",
            Self::ReduceScatter => "reduce_scatter",
            Self::AllToAll => "all_to_all",
            Self::Barrier => "barrier",
            Self::Broadcast => "broadcast",
            Self::Reduce => "reduce",
            Self::Send => "send",
            Self::Receive => "recv",
            Self::SendReceive => "send_recv",
        })
    }

    /// The same for both ends of a transfer.
    pub fn undirected(self) -> Self {
        match self {
            Self::Send | Self::Receive => Self::SendReceive,
            other => other,
        }
    }

    pub fn is_directed(self) -> bool {
        matches!(self, Self::Send | Self::Receive)
    }

    pub fn may_be_point_to_point(self) -> bool {
        matches!(self.undirected(), Self::Unknown | Self::SendReceive)
    }

    /// Every member needs data from every other, so none ends before the last has started.
    pub fn needs_everyone(self) -> bool {
        use Operation::{AllGather, AllReduce, Barrier, ReduceScatter};
        matches!(self, AllReduce | AllGather | ReduceScatter | Barrier)
    }

    /// Some members may end before others start.
    pub fn has_root(self) -> bool {
        matches!(self, Self::Broadcast | Self::Reduce)
    }

    /// Whether two kernels of these operations can be one transfer.
    pub fn can_meet(self, other: Self) -> bool {
        let is_open = self == Self::Unknown || other == Self::Unknown;
        let is_one_way = self == other && self.is_directed();
        is_open || self.undirected() == other.undirected() && !is_one_way
    }

    /// What turns bytes per time into bus bandwidth, as NVIDIA's nccl-tests define it.
    pub fn bus_factor(self, members: usize) -> Option<f64> {
        let others = (members as f64 - 1.0) / members as f64;
        match self {
            Self::Unknown | Self::Barrier => None,
            Self::AllReduce => Some(2.0 * others),
            Self::AllGather | Self::ReduceScatter | Self::AllToAll => Some(others),
            _ => Some(1.0),
        }
    }
}

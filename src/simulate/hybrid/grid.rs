//! Which ranks work together.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::Layout;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Axis {
    pub size: usize,
    stride: usize,
}

impl Axis {
    pub fn position(self, rank: usize) -> usize {
        rank / self.stride % self.size
    }

    /// The rank that differs from `rank` only in its position on this axis.
    pub fn at(self, rank: usize, position: usize) -> usize {
        rank - self.position(rank) * self.stride + position * self.stride
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Grid {
    pub tensor: Axis,
    pub data: Axis,
    pub pipeline: Axis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupKind {
    Tensor,
    Data,
    Pipeline,
    /// All ranks of one replica.
    Model,
}

impl GroupKind {
    pub const ALL: [Self; 4] = [Self::Tensor, Self::Data, Self::Pipeline, Self::Model];
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Group {
    pub kind: GroupKind,
    pub lowest_rank: usize,
}

impl Group {
    /// A number, as PyTorch's names are. 0 is that of the group of all ranks.
    pub fn name(self) -> String {
        (1 + self.lowest_rank * GroupKind::ALL.len() + self.kind as usize).to_string()
    }
}

impl Grid {
    pub fn new(layout: &Layout) -> Result<Self> {
        let mut axes = [Axis { size: 1, stride: 1 }; 3];
        for axis in &layout.axes {
            let known = ["tp", "dp", "pp"]
                .iter()
                .position(|name| *name == axis.name);
            let Some(position) = known else {
                let name = axis.name;
                return Err(Error::usage(format!(
                    "a demo has the axes tp, dp and pp, but not {name}"
                )));
            };
            axes[position] = Axis {
                size: axis.size as usize,
                stride: axis.stride as usize,
            };
        }
        let [tensor, data, pipeline] = axes;
        Ok(Self {
            tensor,
            data,
            pipeline,
        })
    }

    pub fn ranks(&self) -> usize {
        // Those of an edited job file may be of any size.
        let sizes = [self.tensor.size, self.data.size, self.pipeline.size];
        sizes.into_iter().fold(1, usize::saturating_mul)
    }

    pub fn size(&self, kind: GroupKind) -> usize {
        self.axes(kind).iter().map(|axis| axis.size).product()
    }

    pub fn group(&self, kind: GroupKind, rank: usize) -> Group {
        let [inner, outer] = self.axes(kind);
        let lowest_rank = outer.at(inner.at(rank, 0), 0);
        Group { kind, lowest_rank }
    }

    /// Those with more than one member.
    pub fn groups_of(&self, rank: usize) -> impl Iterator<Item = Group> {
        let kinds = GroupKind::ALL.into_iter();
        kinds
            .filter(|kind| self.size(*kind) > 1)
            .map(move |kind| self.group(kind, rank))
    }

    /// Ascending.
    pub fn members(&self, group: Group) -> Vec<usize> {
        let [inner, outer] = self.axes(group.kind);
        let rows = (0..outer.size).map(|position| outer.at(group.lowest_rank, position));
        let row = |first| (0..inner.size).map(move |position| inner.at(first, position));
        let mut members: Vec<usize> = rows.flat_map(row).collect();
        members.sort_unstable();
        members
    }

    fn axes(&self, kind: GroupKind) -> [Axis; 2] {
        let none = Axis { size: 1, stride: 1 };
        match kind {
            GroupKind::Tensor => [self.tensor, none],
            GroupKind::Data => [self.data, none],
            GroupKind::Pipeline => [self.pipeline, none],
            GroupKind::Model => [self.tensor, self.pipeline],
        }
    }
}

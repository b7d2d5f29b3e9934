//! The files of a trace: one, or with `--split-size` several that each open alone.

use std::fs::File;
use std::io::{BufWriter, Write};

use super::packets::Packets;
use crate::convert::bundle::{BUFFER_BYTES, Bundle};
use crate::error::{ErrorContext, Result};
use crate::runtime::Context;
use crate::store::disk::start_writeback;
use crate::text::bytes;

const BROWSER_LIMIT: usize = 500_000_000;
/// What is left for one event, with all that it may have to declare.
const MAX_HEADROOM: usize = 64 << 10;

pub struct Parts<'p, 'b> {
    bundle: &'p mut Bundle<'b>,
    split_bytes: Option<usize>,
    /// Of the open part, from 1.
    number: usize,
    file: BufWriter<File>,
    written: usize,
    largest: usize,
}

fn ending(number: usize, split_bytes: Option<usize>) -> String {
    match split_bytes {
        Some(_) => format!("_results_{number:03}.pftrace"),
        None => "_results.pftrace".to_owned(),
    }
}

impl<'p, 'b> Parts<'p, 'b> {
    pub fn begin(
        bundle: &'p mut Bundle<'b>,
        split_bytes: Option<usize>,
        packets: &mut Packets,
    ) -> Result<Self> {
        let file = bundle.create(&ending(1, split_bytes))?;
        packets.begin_part();
        Ok(Self {
            bundle,
            split_bytes,
            number: 1,
            file,
            written: 0,
            largest: 0,
        })
    }

    /// Comes before each event. Starts the next part if this one is full.
    pub fn make_room(&mut self, packets: &mut Packets) -> Result<()> {
        let size = self.written + packets.out.len();
        let is_full = |limit: usize| size + (limit / 8).min(MAX_HEADROOM) > limit;
        if self.split_bytes.is_some_and(is_full) {
            self.write(packets)?;
            self.number += 1;
            self.file = self.bundle.create(&ending(self.number, self.split_bytes))?;
            self.written = 0;
            packets.begin_part();
        } else if packets.out.len() >= BUFFER_BYTES {
            // A write this large passes the file's own buffer by, which saves a copy.
            self.write(packets)?;
        }
        Ok(())
    }

    fn write(&mut self, packets: &mut Packets) -> Result<()> {
        let target = self.bundle.target(&ending(self.number, self.split_bytes));
        self.file.write_all(&packets.out).writing(&target)?;
        self.file.flush().writing(&target)?;
        start_writeback(self.file.get_ref(), self.written as u64, packets.out.len());
        self.written += packets.out.len();
        self.largest = self.largest.max(self.written);
        packets.out.clear();
        Ok(())
    }

    pub fn finish(mut self, packets: &mut Packets, context: &Context) -> Result<()> {
        self.write(packets)?;
        if self.largest > BROWSER_LIMIT {
            let size = bytes(self.largest as u64);
            context.warn(format!(
                "a trace of {size} may be too much for a browser; \
                 use --split-size 300M, --ranks or a window"
            ));
        }
        let next = self
            .bundle
            .target(&ending(self.number + 1, self.split_bytes));
        if self.split_bytes.is_some() && next.exists() {
            let next = next.display();
            context.warn(format!(
                "{next} and any later parts are left from an earlier conversion"
            ));
        }
        Ok(())
    }
}

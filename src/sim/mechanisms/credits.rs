//! InfiniBand's credits: a sender spends one per block, and gets it back when the block has left
//! the buffer at the far end.

use crate::sim::slots::{Buffer, FlowControl};

pub(in crate::sim) struct Credits {
    /// The blocks in a buffer.
    pub capacity: u32,
}

impl FlowControl for Credits {
    fn drained(&mut self, buffer: Buffer) -> i32 {
        buffer.blocks as i32
    }

    fn is_frozen(&self, buffer: Buffer) -> bool {
        buffer.channel.credits + buffer.blocks as i32 == self.capacity as i32
    }
}

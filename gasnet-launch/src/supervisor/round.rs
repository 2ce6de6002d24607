//! The start-up collective in progress, as the root collects it.

use gasnet_base::Rank;

use crate::wire::{ControlCommand, ControlEvent, Framed};

pub(super) struct Round {
    /// Each rank's encoded event.
    frames: Vec<Vec<u8>>,
    arrived: usize,
}

impl Round {
    pub(super) fn new(size: usize) -> Self {
        Self { frames: vec![Vec::new(); size], arrived: 0 }
    }

    /// True once every rank has reported.
    pub(super) fn add(&mut self, rank: Rank, frame: &[u8]) -> bool {
        if let Some(slot) = self.frames.get_mut(rank as usize) {
            *slot = frame.to_vec();
            self.arrived += 1;
        }
        self.arrived == self.frames.len()
    }

    /// Begins the next round. Returns the encoded commands that answer this one, unless its events differ in kind.
    pub(super) fn answer(&mut self) -> Option<Vec<Vec<u8>>> {
        let frames = std::mem::replace(self, Self::new(self.frames.len())).frames;
        let (mut parts, mut rows) = (Vec::new(), Vec::new());
        for frame in &frames {
            match ControlEvent::from_frame(frame)? {
                ControlEvent::Gather { part, .. } => parts.push(part),
                ControlEvent::Scatter { parts, .. } if parts.len() == frames.len() => rows.push(parts),
                _ => return None,
            }
        }
        let column =
            |rank: Rank| ControlCommand::Scattered { rank, parts: rows.iter().map(|row| row[rank as usize]).collect() };
        match (parts.is_empty(), rows.is_empty()) {
            (false, true) => Some(vec![ControlCommand::Gathered { parts }.to_frame()]),
            (true, false) => Some((0..rows.len() as Rank).map(|rank| column(rank).to_frame()).collect()),
            _ => None,
        }
    }
}

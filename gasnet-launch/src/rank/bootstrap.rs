//! The start-up collectives, as a rank makes them.

use std::sync::mpsc::Receiver;

use gasnet_base::bootstrap::{Bootstrap, Pinger, RankTable};
use gasnet_base::{Error, Rank, Result};

use super::uplink::Uplink;
use super::watcher::RoundResult;
use crate::wire::{ControlCommand, ControlEvent, Framed, Parcel, RoundData, shared_table};

pub(super) struct SingleRank;

impl Bootstrap for SingleRank {
    fn rank(&self) -> Rank {
        0
    }

    fn size(&self) -> Rank {
        1
    }

    fn minimum(&self, mine: &[u64]) -> Result<Vec<u64>> {
        Ok(mine.to_vec())
    }

    fn all_gather(&self, mine: &[u8]) -> Result<RankTable> {
        Ok(RankTable::from_iter([mine]))
    }

    fn exchange(&self, outgoing: &[(Rank, &[u8])]) -> Result<Vec<(Rank, Vec<u8>)>> {
        Ok(outgoing.iter().map(|&(_, part)| (0, part.to_vec())).collect())
    }
}

pub(super) struct JobBootstrap {
    pub size: Rank,
    pub uplink: &'static Uplink,
    pub results: Receiver<RoundResult>,
}

impl JobBootstrap {
    fn ask(&self, data: RoundData<'_>) -> Result<RoundResult> {
        self.uplink.send_frame(&ControlEvent::Contributed { data }.to_frame());
        self.results.recv().map_err(|_| ended())
    }
}

fn ended() -> Error {
    Error::peer_lost("the job ended during start-up")
}

impl Bootstrap for JobBootstrap {
    fn rank(&self) -> Rank {
        self.uplink.rank
    }

    fn size(&self) -> Rank {
        self.size
    }

    fn minimum(&self, mine: &[u64]) -> Result<Vec<u64>> {
        match ControlCommand::from_frame(&self.ask(RoundData::Minimum { words: mine.to_vec() })?.0) {
            Some(ControlCommand::Combined { data: RoundData::Minimum { words } }) => Ok(words),
            _ => Err(ended()),
        }
    }

    fn all_gather(&self, mine: &[u8]) -> Result<RankTable> {
        let (frame, file) = RoundData::gathering(&[(self.rank(), mine)], |data| self.ask(data))?;
        match (ControlCommand::from_frame(&frame), file) {
            (Some(ControlCommand::Combined { data }), _) => data.to_table().ok_or_else(ended),
            (Some(ControlCommand::SharedTable {}), Some(file)) => shared_table::map(&file).map_err(|error| {
                Error::failed(format!("cannot map a table of the job's ranks: mmap: {error}; see `ulimit -v`"))
            }),
            (Some(ControlCommand::SharedTable {}), None) => Err(Error::failed(
                "cannot receive a table of the job's ranks: recvmsg: no descriptor is free; raise `ulimit -n`",
            )),
            _ => Err(ended()),
        }
    }

    fn exchange(&self, outgoing: &[(Rank, &[u8])]) -> Result<Vec<(Rank, Vec<u8>)>> {
        let parcels = outgoing.iter().flat_map(|&(to, bytes)| Parcel { from: self.rank(), to, bytes }.to_frame());
        let (frame, _) = self.ask(RoundData::Exchange { parcels: &Vec::from_iter(parcels) })?;
        let Some(ControlCommand::Combined { data: RoundData::Exchange { parcels } }) =
            ControlCommand::from_frame(&frame)
        else {
            return Err(ended());
        };
        let mut incoming =
            Vec::from_iter(Parcel::all_in(parcels).map(|(parcel, _)| (parcel.from, parcel.bytes.to_vec())));
        incoming.sort_by_key(|(from, _)| *from);
        Ok(incoming)
    }

    fn pinger(&self) -> Option<&'static dyn Pinger> {
        Some(self.uplink)
    }
}

//! The part of a message that changes, in one small integer.

/// Where a message stands. The first four count as waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// A lease will look at it when its turn comes.
    Ready,
    /// A lease found its key busy. It stays so until its key has no earlier message to deal with.
    Skipped,
    /// It was sent with a delay, which has not ended.
    Delayed,
    BackingOff,
    Leased,
    /// Dead, after a nack.
    Rejected,
    /// Dead, after its lease ran out.
    Abandoned,
    /// Acknowledged, dropped or deleted. Its row remains until the segment is compacted.
    Gone,
}

/// How a message is filed in the tables of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filing {
    /// It is in no table, but skipped messages of its key may be waiting for it to go.
    Candidate,
    InLine,
    HoldsKey,
    Finished,
}

impl State {
    pub const ALL: [Self; 8] = [
        Self::Ready,
        Self::Skipped,
        Self::Delayed,
        Self::BackingOff,
        Self::Leased,
        Self::Rejected,
        Self::Abandoned,
        Self::Gone,
    ];

    #[inline]
    pub fn is_waiting(self) -> bool {
        (self as u8) < Self::Leased as u8
    }

    pub fn is_dead(self) -> bool {
        matches!(self, Self::Rejected | Self::Abandoned)
    }

    /// How a message in this state should be filed.
    #[inline]
    pub fn filing(self) -> Filing {
        match self {
            Self::Ready => Filing::Candidate,
            Self::Skipped | Self::Delayed | Self::BackingOff => Filing::InLine,
            Self::Leased => Filing::HoldsKey,
            Self::Rejected | Self::Abandoned | Self::Gone => Filing::Finished,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    pub state: State,
    /// It may lag behind the state. Changing a state is cheap, and filing is done in bounded steps.
    pub filing: Filing,
    /// The leases that it has had.
    pub attempts: u32,
}

impl Status {
    /// The status of a message that has not been filed.
    pub fn new(state: State, attempts: u32) -> Self {
        Self { state, filing: Filing::Candidate, attempts }
    }

    #[inline]
    pub fn is_filed(self) -> bool {
        self.filing == self.state.filing()
    }

    /// This is stored. With up to seven attempts, it fits one byte.
    #[inline]
    pub fn to_word(self) -> u64 {
        u64::from(self.attempts) << 5 | (self.filing as u64) << 3 | self.state as u64
    }

    #[inline]
    pub fn from_word(word: u64) -> Self {
        const FILINGS: [Filing; 4] = [Filing::Candidate, Filing::InLine, Filing::HoldsKey, Filing::Finished];
        let (state, filing) = (State::ALL[word as usize % 8], FILINGS[word as usize / 8 % 4]);
        Self { state, filing, attempts: (word >> 5) as u32 }
    }
}

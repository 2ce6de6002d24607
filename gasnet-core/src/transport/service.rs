//! The library's own messages: a kind, a few words and a payload. They may arrive in any order.

use super::frame::{Header, padded, write_words};
use super::{Draft, Kind, MAX_WORDS, Manner};
use crate::conduit::{Class, SharedMemory};
use crate::event::{Attempt, Pledge};
use crate::object::Target;
use crate::{Caller, Rank, Span, fatal, trace};

/// A service message whose payload is still to be written.
#[must_use]
pub struct ServiceDraft<'a, S: SharedMemory> {
    caller: &'a Caller<S>,
    draft: Draft<S>,
    peer: Rank,
    word_count: usize,
}

impl<S: SharedMemory> ServiceDraft<'_, S> {
    /// Aligned to 16 bytes.
    #[inline]
    pub fn payload(&mut self) -> &mut [u8] {
        &mut self.draft.body()[words_len(self.word_count)..]
    }

    /// Sends as many words as were drafted, and the first `payload_len` bytes.
    #[inline(always)]
    pub fn send(mut self, kind: Kind, words: &[usize], payload_len: usize) {
        assert_eq!(words.len(), self.word_count);
        write_words(self.draft.body(), words);
        let header = self.caller.service_header(self.peer, kind, words.len());
        self.caller.commit(self.draft, header, words_len(words.len()) + payload_len);
    }
}

#[inline]
fn words_len(count: usize) -> usize {
    assert!(count <= MAX_WORDS);
    padded(count * size_of::<usize>())
}

/// A service message that has arrived. A request's receiver may send one reply, and may try to send requests.
pub struct Delivery<'a> {
    pub source: Rank,
    pub words: &'a [usize],
    /// Aligned to 16 bytes.
    pub payload: &'a mut [u8],
}

impl Delivery<'_> {
    /// The words of a kind that always has `N`.
    #[inline]
    pub fn words<const N: usize>(&self) -> [usize; N] {
        self.words.try_into().unwrap_or_else(|_| damaged(self.source))
    }
}

#[cold]
pub(crate) fn damaged(source: Rank) -> ! {
    fatal!("a damaged message came from rank {source}; look for a stray write in either rank, or a faulty fabric")
}

impl<S: SharedMemory> Caller<S> {
    /// Room for `word_count` words and a payload of up to `max_medium` bytes. Never waits or polls.
    #[inline(always)]
    pub fn try_service(&self, peer: Rank, class: Class, word_count: usize, room: usize) -> Option<ServiceDraft<'_, S>> {
        let draft = self.try_draft(peer, class, words_len(word_count) + room)?;
        Some(ServiceDraft { caller: self, draft, peer, word_count })
    }

    /// Sends a whole message if there is room. Never waits or polls.
    #[inline(always)]
    pub fn try_send_service<const N: usize>(
        &self,
        peer: Rank,
        class: Class,
        kind: Kind,
        words: [usize; N],
        payload: &[u8],
    ) -> bool {
        // SAFETY: the payload is only read, and only during the call.
        let payload = unsafe { Span::new(payload.as_ptr(), payload.len()) };
        let attempt = self.send_service(peer, Manner { class, immediate: true }, kind, words, payload);
        // The client's call, within which this runs, is not refused.
        attempt.inspect_err(|_| trace::note_refusal(false)).is_ok()
    }

    #[inline(always)]
    fn service_header(&self, peer: Rank, kind: Kind, word_count: usize) -> Header {
        Header::new(self.job.topology.rank, Target::primary(peer), kind, 0, word_count)
    }

    /// Like `try_service`, but waits in the given manner. A client's call ends with `after_sending`.
    #[inline]
    pub fn service(&self, peer: Rank, manner: Manner, word_count: usize, room: usize) -> Attempt<ServiceDraft<'_, S>> {
        let draft = self.draft(peer, manner, words_len(word_count) + room)?;
        Ok(ServiceDraft { caller: self, draft, peer, word_count })
    }

    /// Sends a service message whose payload is ready. This is quicker than a draft.
    #[inline(always)]
    pub fn send_service<const N: usize>(
        &self,
        peer: Rank,
        manner: Manner,
        kind: Kind,
        words: [usize; N],
        payload: Span,
    ) -> Attempt {
        let header = self.service_header(peer, kind, N);
        self.send(
            peer,
            manner,
            header,
            words_len(N) + payload.len(),
            #[inline(always)]
            move |body| {
                write_words(body, &words);
                payload.read_into(&mut body[words_len(N)..]);
            },
        )
    }

    /// Answers a service request.
    pub fn reply_service<const N: usize>(&self, peer: Rank, kind: Kind, words: &[usize; N], payload: Span) {
        self.send_service(peer, Manner::REPLY, kind, *words, payload).expect("a reply waits for room");
    }

    /// Answers a service request by fulfilling the [`Pledge`] whose word it carried.
    pub fn reply_done(&self, peer: Rank, pledge_word: usize) {
        self.reply_service(peer, Kind::Done, &[pledge_word], Span::EMPTY);
    }
}

pub(super) fn on_done(delivery: &Delivery<'_>) {
    let [word] = delivery.words();
    // SAFETY: the peer returns, once, the word that this rank sent.
    unsafe { Pledge::from_word(word) }.fulfil();
}

//! How many different clients have lately sent a request.

#[derive(Default)]
pub struct BusyClients {
    period: u16,
    in_this: usize,
    in_last: usize,
}

impl BusyClients {
    /// `counted_in` is the client's own, and `None` at first.
    pub fn note(&mut self, counted_in: &mut Option<u16>) {
        self.in_this += usize::from(counted_in.replace(self.period) != Some(self.period));
    }

    pub fn begin_period(&mut self) {
        self.period = self.period.wrapping_add(1);
        self.in_last = std::mem::take(&mut self.in_this);
    }

    pub fn count(&self) -> usize {
        self.in_this.max(self.in_last)
    }
}

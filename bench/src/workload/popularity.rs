//! How often each item is picked.

/// Walker's alias table: any distribution, exactly, for one look-up a pick. Each slot is as likely
/// as any other, and is split between its own item and one more.
pub struct Popularity(Vec<Slot>);

#[derive(Clone, Copy)]
struct Slot {
    own_share: u32,
    other: u32,
}

impl Popularity {
    pub fn new(items: u32, weight: impl Fn(u32) -> f64) -> Self {
        let mean = (0..items).map(&weight).sum::<f64>() / f64::from(items);
        let mut shares: Vec<f64> = (0..items).map(|item| weight(item) / mean).collect();
        let mut slots: Vec<_> = (0..items).map(|item| Slot { own_share: 0, other: item }).collect();
        let (mut short, mut long): (Vec<_>, Vec<_>) = (0..shares.len()).partition(|&item| shares[item] < 1.0);
        while let (Some(item), Some(&other)) = (short.pop(), long.last()) {
            slots[item] = Slot { own_share: (shares[item] * 2_f64.powi(32)) as u32, other: other as u32 };
            shares[other] -= 1.0 - shares[item];
            if shares[other] < 1.0 {
                short.extend(long.pop());
            }
        }
        Self(slots)
    }

    #[inline]
    pub fn pick(&self, random: u64) -> u32 {
        let item = ((random >> 32) * self.0.len() as u64) >> 32;
        let slot = self.0[item as usize];
        std::hint::select_unpredictable((random as u32) < slot.own_share, item as u32, slot.other)
    }
}

//! What a ranking is made of.

/// A relative capacity. Only the ratios between weights matter.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Weight(f64);

/// A number that cannot be a weight.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("weight {0:?} is out of range: use a number from 0.000001 to 1000000000, such as 1 or 3.1")]
pub struct WeightError(f64);

impl Weight {
    /// The default weight.
    pub const ONE: Self = Self(1.0);
    /// The smallest weight.
    pub const MIN: Self = Self(1e-6);
    /// The largest weight.
    pub const MAX: Self = Self(1e9);

    /// Accepts a number from [`Weight::MIN`] to [`Weight::MAX`].
    pub fn new(weight: f64) -> Result<Self, WeightError> {
        if (Self::MIN.0..=Self::MAX.0).contains(&weight) {
            Ok(Self(weight))
        } else {
            Err(WeightError(weight))
        }
    }

    /// The weight as a number.
    pub fn get(self) -> f64 {
        self.0
    }
}

/// A backend, as far as ranking goes.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Its identity: a new name is a new backend with other keys.
    pub name: String,
    /// Its weight among the members of its tier, or among all if there are no tiers.
    pub weight: Weight,
    /// The name of its tier.
    pub tier: Option<String>,
}

impl Member {
    /// A member in no tier.
    pub fn new(name: impl Into<String>, weight: Weight) -> Self {
        Self {
            name: name.into(),
            weight,
            tier: None,
        }
    }
}

/// A group of members that is ranked as one before its members are.
#[derive(Clone, Debug, PartialEq)]
pub struct Tier {
    /// Its identity.
    pub name: String,
    /// Its weight among the tiers, whatever its members weigh.
    pub weight: Weight,
}

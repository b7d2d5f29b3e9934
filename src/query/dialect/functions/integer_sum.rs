//! The sum of integers in 128 bits, taken without widening each of them first.
//!
//! It gives what DataFusion's `sum` gives for wide integers, which a cluster, a window and
//! `DISTINCT` go on using.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Int64Type};
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

use super::numbers::WIDE_SUM;

pub fn integer_sum() -> Arc<AggregateUDF> {
    let signature = Signature::exact(vec![DataType::Int64], Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(Udaf(signature)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udaf(Signature);

impl AggregateUDFImpl for Udaf {
    fn name(&self) -> &str {
        "integer_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(WIDE_SUM)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> EngineResult<Vec<FieldRef>> {
        let name = format!("{}[sum]", call.name);
        Ok(vec![Arc::new(Field::new(name, WIDE_SUM, true))])
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> EngineResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Sums::default()))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> EngineResult<Box<dyn Accumulator>> {
        Ok(Box::new(Sum::default()))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Sum {
    total: i128,
    has_terms: bool,
}

impl Sum {
    #[inline(always)]
    fn add(&mut self, term: impl Into<i128>) {
        self.total += term.into();
        self.has_terms = true;
    }

    fn value(self) -> Option<i128> {
        self.has_terms.then_some(self.total)
    }
}

fn column_of(sums: impl Iterator<Item = Option<i128>>) -> ArrayRef {
    Arc::new(sums.collect::<Decimal128Array>().with_data_type(WIDE_SUM))
}

impl Accumulator for Sum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> EngineResult<()> {
        let terms = values[0].as_primitive::<Int64Type>();
        if terms.null_count() == 0 && !terms.is_empty() {
            self.add(terms.values().iter().copied().map(i128::from).sum::<i128>());
            return Ok(());
        }
        for term in terms.iter().flatten() {
            self.add(term);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> EngineResult<()> {
        for sum in states[0].as_primitive::<Decimal128Type>().iter().flatten() {
            self.add(sum);
        }
        Ok(())
    }

    fn state(&mut self) -> EngineResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> EngineResult<ScalarValue> {
        ScalarValue::try_from_array(&column_of(std::iter::once(self.value())), 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// One for each group.
#[derive(Default)]
struct Sums(Vec<Sum>);

impl Sums {
    fn add(&mut self, terms: impl Iterator<Item = Option<impl Into<i128>>>, groups: &[usize]) {
        for (term, group) in terms.zip(groups) {
            if let Some(term) = term {
                self.0[*group].add(term);
            }
        }
    }
}

impl GroupsAccumulator for Sums {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> EngineResult<()> {
        self.0.resize(count, Sum::default());
        let terms = values[0].as_primitive::<Int64Type>();
        if terms.null_count() == 0 {
            self.add(terms.values().iter().copied().map(Some), groups);
        } else {
            self.add(terms.iter(), groups);
        }
        Ok(())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        _: Option<&BooleanArray>,
    ) -> EngineResult<Vec<ArrayRef>> {
        let terms = values[0].as_primitive::<Int64Type>();
        let sums = terms.unary::<_, Decimal128Type>(i128::from);
        Ok(vec![Arc::new(sums.with_data_type(WIDE_SUM))])
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        count: usize,
    ) -> EngineResult<()> {
        self.0.resize(count, Sum::default());
        self.add(states[0].as_primitive::<Decimal128Type>().iter(), groups);
        Ok(())
    }

    fn state(&mut self, groups: EmitTo) -> EngineResult<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(groups)?])
    }

    fn evaluate(&mut self, groups: EmitTo) -> EngineResult<ArrayRef> {
        Ok(column_of(
            groups.take_needed(&mut self.0).into_iter().map(Sum::value),
        ))
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<Sum>()
    }
}

//! The aggregates whose result depends on the order of rows.
//!
//! Each takes every row's position as an argument. So threads can take rows in any order, and the
//! result is still that of one pass.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result as EngineResult, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature,
    Volatility,
};

use super::at_extreme::AtExtreme;
use super::concatenation::Concatenation;
use crate::runtime::lock;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Gathering {
    /// Of a value, a measure and a position.
    AtExtreme { is_max: bool },
    /// Of a text or integer, and a position.
    Concatenation {
        separator: String,
        is_distinct: bool,
    },
}

impl Gathering {
    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        let function = AggregateUDF::new_from_impl(Udaf {
            name: format!("{self:?}"),
            function: self,
            signature: Signature::variadic_any(Volatility::Immutable),
        });
        function.call(arguments)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udaf {
    function: Gathering,
    name: String,
    signature: Signature,
}

impl AggregateUDFImpl for Udaf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> EngineResult<DataType> {
        Ok(match self.function {
            Gathering::AtExtreme { .. } => arguments[0].clone(),
            Gathering::Concatenation { .. } => DataType::Utf8View,
        })
    }

    fn state_fields(&self, call: StateFieldsArgs) -> EngineResult<Vec<FieldRef>> {
        let types = match self.function {
            Gathering::AtExtreme { .. } => {
                vec![call.return_type().clone(), DataType::Int64, DataType::Int64]
            }
            Gathering::Concatenation { .. } => vec![DataType::BinaryView],
        };
        let field =
            |(number, of)| Arc::new(Field::new(format!("{}[{number}]", call.name), of, true));
        Ok(types.into_iter().enumerate().map(field).collect())
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> EngineResult<Box<dyn GroupsAccumulator>> {
        Ok(match &self.function {
            Gathering::AtExtreme { is_max } => {
                Box::new(AtExtreme::new(*is_max, call.return_field.data_type())?)
            }
            Gathering::Concatenation {
                separator,
                is_distinct,
            } => Box::new(Concatenation::new(separator, *is_distinct)),
        })
    }

    fn accumulator(&self, call: AccumulatorArgs) -> EngineResult<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(
            self.create_groups_accumulator(call)?.into(),
        )))
    }
}

/// For an aggregate without `GROUP BY`. The lock only makes it `Sync`.
struct OneGroup(Mutex<Box<dyn GroupsAccumulator>>);

impl std::fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("OneGroup")
    }
}

/// Without any rows there is no group yet, and the value is null.
fn only(values: &ArrayRef) -> EngineResult<ScalarValue> {
    if values.is_empty() {
        return ScalarValue::try_from(values.data_type());
    }
    ScalarValue::try_from_array(values, 0)
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> EngineResult<()> {
        lock(&self.0).update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> EngineResult<()> {
        lock(&self.0).merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> EngineResult<Vec<ScalarValue>> {
        lock(&self.0).state(EmitTo::All)?.iter().map(only).collect()
    }

    fn evaluate(&mut self) -> EngineResult<ScalarValue> {
        only(&lock(&self.0).evaluate(EmitTo::All)?)
    }

    fn size(&self) -> usize {
        lock(&self.0).size()
    }
}

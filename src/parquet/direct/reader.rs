//! What every decoder of a column chunk can do. `None` means that a page is malformed.

use arrow::array::ArrayRef;

pub trait ColumnReader: Send {
    fn skip(&mut self, rows: usize) -> Option<()>;
    fn read(&mut self, rows: usize) -> Option<ArrayRef>;
}

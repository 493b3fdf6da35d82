//! A graph in Graphviz's DOT language: its nodes with their types and kernel names, and its edges.

use super::{Graph, Work};

pub fn format_graph(graph: &Graph) -> String {
    format!("digraph dot {{\n{}}}\n", format_statements(graph, "node"))
}

/// `prefix` starts the ID of each node, since several nodes may embed one child graph.
fn format_statements(graph: &Graph, prefix: &str) -> String {
    let mut text = String::new();
    for (handle, node) in &graph.nodes {
        let id = format!("{prefix}_{handle:x}");
        let kernel = node.work.kernel();
        let label = kernel.as_ref().map_or(get_type_name(&node.work), |kernel| &kernel.name);
        text += &format!("{id} [label={label:?}];\n");
        text.extend(node.after.iter().map(|source| format!("{prefix}_{source:x} -> {id};\n")));
        if let Work::Child(child) = &node.work {
            text += &format!("subgraph cluster_{id} {{\n{}}}\n", format_statements(child, &id));
        }
    }
    text
}

fn get_type_name(work: &Work) -> &'static str {
    match work {
        Work::Kernel(_) => "KERNEL",
        Work::Copy(_) => "MEMCPY",
        Work::Fill(_) => "MEMSET",
        Work::Host(_) => "HOST",
        Work::Child(_) => "GRAPH",
        Work::Empty => "EMPTY",
        Work::Wait(_) => "EVENT_WAIT",
        Work::Record(_) => "EVENT_RECORD",
        Work::Allocate(_) => "MEM_ALLOC",
        Work::Free(_) => "MEM_FREE",
        Work::Conditional(_) | Work::Branch(_) => "CONDITIONAL",
        Work::Opaque { .. } => "UNKNOWN",
    }
}

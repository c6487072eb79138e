import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.nn import GraphConv, MetaLayer, RGCNConv
from torch_geometric.utils import scatter

from advgraph.bayes import message_passing as passing


def random_graph(seed):
    torch.manual_seed(seed)
    adjacency = (torch.rand(6, 6) < 0.4).float()
    return torch.randn(6, 3), adjacency, adjacency.T.nonzero().T


@given(st.integers(0, 999))
def test_node_and_matrix_layers_equal_graph_conv(seed):
    x, adjacency, edge_index = random_graph(seed)
    conv = GraphConv(3, 2)
    weights = conv.lin_root.weight.T, conv.lin_rel.weight.T, conv.lin_rel.bias
    expected = conv(x, edge_index).relu()
    torch.testing.assert_close(passing.node_layer(x, x, edge_index, *weights), expected)
    torch.testing.assert_close(passing.matrix_layer(x, adjacency, *weights), expected)


@given(st.integers(0, 999))
def test_the_general_layer_equals_meta_layer(seed):
    x, _, edge_index = random_graph(seed)
    state = passing.Embeddings(torch.randn(edge_index.shape[1], 3), x, torch.randn(3))

    def edge(own, sender, receiver, graph):
        return (own + sender - 2 * receiver + graph).tanh()

    def node(own, message, graph):
        return own * message - graph

    def whole(own, nodes, edges):
        return own + nodes.mean(0) - edges.sum(0)

    expected = MetaLayer(
        lambda sender, receiver, own, graph, _: edge(own, sender, receiver, graph),
        lambda x, index, edges, graph, _: node(x, scatter(edges, index[1], dim_size=6), graph),
        lambda x, index, edges, graph, _: whole(graph, x, edges),
    )(x, edge_index, state.edges, state.graph)
    new = passing.graph_network_layer(state, edge_index, edge, node, whole)
    torch.testing.assert_close((new.nodes, new.edges, new.graph), expected)


@given(st.integers(0, 999))
def test_basis_messages_equal_rgcn(seed):
    x, _, edge_index = random_graph(seed)
    relations = torch.randint(3, edge_index.shape[1:])
    conv = RGCNConv(3, 4, num_relations=3, num_bases=2, root_weight=False, bias=False)
    messages = passing.basis_messages(x, edge_index, relations, conv.comp, conv.weight)
    torch.testing.assert_close(messages, conv(x, edge_index, relations))

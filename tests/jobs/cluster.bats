# The test cluster itself: the tests on three nodes mean nothing unless the nodes are really apart.

load ../fixture

@test "ranks_go_to_three_nodes_in_turn" {
    use_shape cluster
    assert_equal "$(mpirun -n 4 where | sort | xargs)" "0 node1 2 1 node2 1 2 node3 1 3 node1 2"
}

@test "nodes_share_the_work_folder_but_not_memory_or_ssd" {
    use_shape cluster
    on_node 1 touch shared "$TEST_SHM/private" "$TEST_ROOT/ssd/private"
    on_node 2 test -e shared
    on_node 2 test ! -e "$TEST_SHM/private"
    on_node 2 test ! -e "$TEST_ROOT/ssd/private"
}

@test "messages_between_nodes_cross_the_network" {
    use_shape cluster
    mpirun -n 3 where
    on_node 2 grep -Eq '^Tcp:( -?[0-9]+){4} ([2-9]|[0-9]{2,}) ' /proc/net/snmp # More than the launcher's.
}

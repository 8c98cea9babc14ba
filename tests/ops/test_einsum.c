/* Einstein summation, against NumPy. */
#include "evaluate.h"

TestSuite(einsum, .init = open_graph, .fini = close_graph);

#define OF(...) counting(FRIT_SHAPE(__VA_ARGS__))
#define EINSUM(equation, ...) \
    frit_einsum(equation, (Node *[]){__VA_ARGS__}, COUNT_OF(((Node *[]){__VA_ARGS__})))

Test(einsum, one_operand) {
    EXPECT(EINSUM("ba", OF(2, 3)), 0, 3, 1, 4, 2, 5);
    EXPECT(EINSUM("iji->j", OF(2, 3, 2)), 7, 11, 15);
    EXPECT(EINSUM("iii", OF(2, 2, 2)), 7);
    EXPECT(EINSUM("i->", VECTOR(FRIT_INT8, 100, 100)), -56);
}

Test(einsum, products) {
    EXPECT(EINSUM("ij, jk", OF(2, 3), OF(3, 2)), 10, 13, 28, 40);
    EXPECT(EINSUM("...i,...i", OF(2, 1, 3), OF(2, 3)), 5, 14, 14, 50);
    EXPECT(EINSUM("bij,bjk->kbi", OF(2, 2, 3), OF(2, 3, 2)), 10, 28, 172, 244, 13, 40, 193, 274);
    EXPECT(EINSUM("i,j->ji", OF(2), OF(3)), 0, 0, 0, 1, 0, 2);
    EXPECT(EINSUM("ij,jk,kl->li", OF(2, 3), OF(3, 4), OF(4, 2)), 324, 1008, 422, 1304);
    EXPECT(EINSUM("ij,ij->i", OF(2, 3), OF(2, 1)), 0, 12);
    EXPECT(EINSUM("ij,jk", OF(1, 0), OF(0, 2)), 0, 0);
    EXPECT_TYPE(EINSUM("i,i", VECTOR(FRIT_BOOL, 1, 0), VECTOR(FRIT_BOOL, 1, 1)), "bool[]");
}

Test(einsum, the_order_keeps_products_small) {
    frit_value *a = OF(50, 60);
    frit_value *chain = EINSUM("ij,kl,jk,l", a, OF(70, 80), OF(60, 70), OF(80));
    EXPECT_TYPE(chain, "float64[50]");
    cr_expect_eq(count_needed(chain, OP_DOT, 2), 3);
    VEC_EACH (node, graph->nodes)
        if ((*node)->op == OP_DOT)
            cr_expect_leq(node_elements(*node), 70);
}

Test(einsum, bad_equations) {
    frit_value *m = OF(2, 3);
    frit_value *five = OF(2, 2, 2, 2, 2);
    EXPECT_REFUSED(EINSUM(NULL, m), FRIT_ERROR_VALUE, "NULL");
    EXPECT_REFUSED(EINSUM("ij,j", m), FRIT_ERROR_VALUE, "2 operands, not 1");
    EXPECT_REFUSED(EINSUM("i", m), FRIT_ERROR_VALUE, "2 axes, but 1 labels");
    EXPECT_REFUSED(EINSUM("...ijk", m), FRIT_ERROR_VALUE, "2 axes, but 3 labels");
    EXPECT_REFUSED(EINSUM("i1", m), FRIT_ERROR_VALUE, "'1'");
    EXPECT_REFUSED(EINSUM("...i...", m), FRIT_ERROR_VALUE, "'.'");
    EXPECT_REFUSED(EINSUM("ii", OF(1, 3)), FRIT_ERROR_VALUE, "extents 1 and 3");
    EXPECT_REFUSED(EINSUM("ij,jk", m, m), FRIT_ERROR_VALUE, "'j' has extents 3 and 2");
    EXPECT_REFUSED(EINSUM("ij->ii", m), FRIT_ERROR_VALUE, "repeats");
    EXPECT_REFUSED(EINSUM("ij->k", m), FRIT_ERROR_VALUE, "no operand");
    EXPECT_REFUSED(EINSUM("...j->j", m), FRIT_ERROR_VALUE, "ellipsis");
    EXPECT_REFUSED(EINSUM("abcde,fghij", five, five), FRIT_ERROR_LIMIT, "rank");
}

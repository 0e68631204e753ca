/* usage: look-up NAME...: asks the resolver for each name, and exits 1 at the first that fails. */
#include <resolv.h>

int main(int argc, char **argv)
{
    unsigned char answer[NS_PACKETSZ];

    for (int i = 1; i < argc; i++)
        if (res_query(argv[i], ns_c_in, ns_t_a, answer, sizeof(answer)) < 0)
            return 1;
    return 0;
}

/* The text that `common` and `suggest` read. Whatever is accepted must give answers in valid JSON.
 */
#include <jansson.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "suggest/candidates.h"
#include "suggest/common.h"
#include "suggest/input.h"

static void assert_answers(const Network *network, const Question *question)
{
    int file = memfd_create("answer", 0);
    bool written =
        (question->mutual ? candidates_write : common_write)(file, network, question, NULL);
    g_assert(written);
    size_t size = (size_t)lseek(file, 0, SEEK_CUR);
    char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    json_t *answer = json_loadb(text, size, 0, NULL);
    g_assert(answer);
    json_decref(answer);
    munmap(text, size);
    close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Question question = {.mutual = size % 2, .least = 1, .top = 3, .json = true, .workers = 1};
    FILE *file = fmemopen((void *)data, size, "r");
    g_autoptr(GError) error = NULL;
    Follows *follows = input_read(file, "input", (CaseRule)(size % 3), &question, &error);
    fclose(file);
    if (!follows) {
        g_assert(error_is(error, ERROR_CONFIG) && g_str_has_prefix(error->message, "input, line "));
        return 0;
    }
    g_assert(g_utf8_validate_len((const char *)data, size, NULL));
    g_autoptr(Network) network = network_build(follows, &question, NULL);
    assert_answers(network, &question);
    return 0;
}

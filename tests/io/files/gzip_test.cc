// gzip files of several members, as `cat`, bgzip and appending make them.
#include <zlib.h>

#include "io/files/gzip.h"
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

class Gzip : public FolderTest {
 protected:
  std::string member(const std::string& content) const {
    gzFile file = gzopen(at("member").c_str(), "wb");
    gzwrite(file, content.data(), content.size());
    gzclose(file);
    return bytes_in(at("member"));
  }
};

TEST_F(Gzip, GivesAllItsMembers) {
  const std::string large(std::size_t{1} << 17, 'x');  // It ends where a buffer does.
  const std::string padding(5, '\0');
  EXPECT_TRUE(io::gunzip(member(large) + member("") + member("a") + padding + member("b") +
                         member("") + padding) == large + "ab");
}

// The members are equally long, so the size at the file's end fits the first one too.
TEST_F(Gzip, LosesNoNodeOfAModel) {
  put(at("model.gz"),
      member("node { name: 'a' op: 'NoOp' }") + member("node { name: 'b' op: 'NoOp' }"));
  const Graph graph;
  EXPECT_EQ(import_model(graph, at("model.gz")).operation("b").type(), "NoOp");
}

TEST_F(Gzip, WithADamagedLaterMemberIsRefused) {
  const std::string first = member("first");
  const std::string whole = first + member("second");
  for (std::size_t size = first.size() + 1; size < whole.size(); ++size) {
    EXPECT_THROW(io::gunzip(whole.substr(0, size)), DataLossError) << size;
  }
  std::string bad_checksum = whole;
  bad_checksum[whole.size() - 8] ^= 1;
  EXPECT_THROW(io::gunzip(bad_checksum), DataLossError);
  EXPECT_THROW(io::gunzip(whole + "something else"), DataLossError);
}

}  // namespace
}  // namespace kiln::test

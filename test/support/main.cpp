/// The entry point of the unit tests. Unlike doctest's own, it succeeds only if it ran something
/// and skipped nothing.

#define DOCTEST_CONFIG_IMPLEMENT
#include <cstdlib>
#include <iostream>

#include "skip.hpp"

namespace tenon::test {
namespace {

bool has_skipped = false;
/// Unset if the program was only asked a question, such as `--list-test-cases`.
std::optional<unsigned> cases_run;

struct CaseCounter : doctest::IReporter {
  explicit CaseCounter(const doctest::ContextOptions& /*options*/) {}

  void test_run_end(const doctest::TestRunStats& stats) override {
    cases_run = stats.numTestCasesPassingFilters;
  }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_case_start(const doctest::TestCaseData& /*data*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*data*/) override {}
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*signature*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*data*/) override {}
  void log_message(const doctest::MessageData& /*data*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*data*/) override {}
};

}  // namespace

void skip(const std::string& reason) {
  std::cout << "Skipped \"" << doctest::getContextOptions()->currentTest->m_name << "\": " << reason
            << "\n";
  has_skipped = true;
}

std::optional<std::filesystem::path> test_data() {
  if (const char* folder = std::getenv("TENON_TEST_DATA")) return folder;
  skip("TENON_TEST_DATA is not set");
  return std::nullopt;
}

}  // namespace tenon::test

int main(int argc, char** argv) {
  using namespace tenon::test;
  doctest::registerReporter<CaseCounter>("case counter", 0, false);
  if (const int status = doctest::Context(argc, argv).run(); status != 0) return status;
  if (cases_run == 0U) {
    std::cerr << "No test case matches the filters\n";
    return EXIT_FAILURE;
  }
  constexpr int skipped = 77;
  return has_skipped ? skipped : EXIT_SUCCESS;
}
